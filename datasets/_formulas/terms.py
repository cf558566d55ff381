"""What a formula asks for, before it has met a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from taskgrove.datasets._formulas.algebra import (
    Product,
    Reader,
    Sum,
    addends,
    is_bar,
    name_of_term,
    names_in,
)
from taskgrove.datasets._formulas.bars import RandomTerm, random_terms
from taskgrove.datasets._formulas.syntax import Node, fault, syntax_tree
from taskgrove.datasets._terms import Smooth


@dataclass(frozen=True)
class ParsedFormula:
    """A formula's terms, whose factors are still trees of its text."""

    text: str
    response: Node
    fixed: Sum
    smooths: dict[Smooth, tuple[Node, ...]]  # with the arguments of each one's call
    random: tuple[RandomTerm, ...]  # one for each grouping, with the task's first
    offsets: tuple[Node, ...] = ()  # what stands inside each
    trials: Node | None = None  # from cbind

    @property
    def task(self) -> str | None:
        """The name of the grouping that carries the tree, or None if there is no bar."""
        return self.random[0].name if self.random else None

    @property
    def extras(self) -> tuple[Node, ...]:
        return self.offsets if self.trials is None else (*self.offsets, self.trials)

    @property
    def factors(self) -> dict[str, Node]:
        """The factors of the fixed terms and of the bars' slopes, by name."""
        sums = [self.fixed, *(bar.slopes for each in self.random for bar in each.bars)]
        return {name: node for each in sums for term in each.terms for name, node in term.items()}


def _is_call(node: Node, name: str, arguments: int) -> bool:
    return node.kind == "call" and node.value == name and len(node.parts) == arguments


def _response_and_trials(reader: Reader, left: Node) -> tuple[Node, Node | None]:
    if not (_is_call(left, "cbind", 2) and left.parts[0].kind == "name"):
        return left, None
    successes, failures = left.parts
    reader.check_arithmetic(failures)
    # With cbind(s, n - s), a new row then needs only n.
    others = tuple(x for x in addends(failures) if str(x) != f"- {successes}")
    if len(others) == len(addends(failures)) - 1:
        return successes, others[0] if len(others) == 1 else failures._replace(parts=others)
    return successes, Node("+", left.parts, place=left.place)


def _kept(
    smooths: dict[Smooth, tuple[Node, ...]], fixed: Sequence[Product]
) -> dict[Smooth, tuple[Node, ...]]:
    """Put the smooth terms in the order of their lines. One whose line was taken away goes too."""
    names = list(map(name_of_term, fixed))
    with_lines = [x for x in smooths if x.has_lines and set(x.variables) <= set(names)]
    with_lines.sort(key=lambda term: names.index(term.variables[0]))
    return {term: smooths[term] for term in with_lines + [x for x in smooths if not x.has_lines]}


def parsed(text: str, task: object = None) -> ParsedFormula:
    """Read a formula. `task` names the grouping that carries the tree, if not the first."""
    tree = syntax_tree(text)
    reader = Reader(text)
    if tree.kind != "~":
        raise fault(text, 0, "A formula starts with its target and a ~, as in y ~ x + (x | group).")
    left, right = tree.parts
    response, trials = _response_and_trials(reader, left)
    reader.check_arithmetic(response)
    if response.kind not in ("name", "call") or len({x.value for x in names_in(response)}) != 1:
        reader.refuse(response, "The target is one column, or a transform of one, such as log(y).")
    offsets = [each.parts[0] for each in addends(right) if _is_call(each, "offset", 1)]
    for offset in offsets:
        reader.check_arithmetic(offset)
        if not any(names_in(offset)):
            reader.refuse(offset, "An offset must use a column.")
    parts = [each for each in addends(right) if not _is_call(each, "offset", 1)]
    fixed = reader.sum_of((each for each in parts if not is_bar(each)), with_curves=True)
    random = random_terms(reader, filter(is_bar, parts), task)
    smooths = _kept(reader.smooths, fixed.terms)
    return ParsedFormula(text, response, fixed, smooths, random, tuple(offsets), trials)
