"""What a formula asks for, before it has met a table's rows."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from taskgrove._core import warn
from taskgrove.datasets._grammar.algebra import Product, Sum, SumReader
from taskgrove.datasets._grammar.bars import BARS, RandomTerm, groupings_in, is_bar, random_terms
from taskgrove.datasets._grammar.calls import WORDS, Arguments, function_of, is_smooth, resolved
from taskgrove.datasets._grammar.censoring import Censoring, response_and_censoring
from taskgrove.datasets._grammar.foreign import check_not_mgcv, check_not_nlme
from taskgrove.datasets._grammar.smooths import SmoothCalls
from taskgrove.datasets._grammar.syntax import (
    Node,
    Refusal,
    check_text,
    fault,
    pointing_at,
    syntax_tree,
)
from taskgrove.datasets._terms import Smooth


class SeriesCall(NamedTuple):
    """What ar(time, group) names. Without a group, each task is one series."""

    time: Node
    group: Product | None
    node: Node  # as it was written, for messages


@dataclass(frozen=True)
class ParsedFormula:
    """A formula's terms, whose factors are still trees of its text."""

    text: str
    tree: Node
    response: Node
    fixed: Sum
    smooths: dict[Smooth, tuple[Node, ...]]  # with the arguments of each one's call
    random: tuple[RandomTerm, ...]  # one for each grouping, with the task's first
    offsets: tuple[Node, ...] = ()  # what stands inside each
    trials: Node | None = None  # from cbind
    autoregression: SeriesCall | None = None
    censoring: Censoring | None = None
    has_columns: bool = False  # whether it was read beside a table's

    @property
    def task(self) -> str | None:
        """The name of the grouping that carries the tree, or None if there is no bar."""
        return self.random[0].name if self.random else None

    @property
    def extras(self) -> tuple[Node, ...]:
        own = self.trials, self.censoring and self.censoring.status
        return (*self.offsets, *(node for node in own if node is not None))

    @property
    def sums(self) -> list[Sum]:
        """The fixed terms, and then those of each bar."""
        return [self.fixed, *(bar.slopes for each in self.random for bar in each.bars)]

    @property
    def factors(self) -> dict[str, Node]:
        """The factors of the fixed terms and of the bars' slopes, by name."""
        return {name: x[name] for each in self.sums for x in each.terms for name in x}

    @property
    def names_taken(self) -> set[str]:
        """The names of its factors and its groupings."""
        return {*self.factors, *(each.name for each in self.random)}

    def beside(self, columns: Sequence[str], others: Collection[str]) -> "ParsedFormula":
        """Read it again, for a table of these columns, of which options name the `others`."""
        right = self.tree.parts[1]
        nodes = self.tree.walk()
        may_change = any(x.kind == "." or (x.kind == "name" and x.value in WORDS) for x in nodes)
        if may_change or right.kind in BARS:
            return parsed(self.text, self.task, columns, others)
        return replace(self, has_columns=True)  # which change nothing else


def _response_and_trials(left: Node) -> tuple[Node, Node | None]:
    """Read cbind(s, f), bambi's p(s, n) and brms's s | trials(n), or else a plain target."""
    if left.kind == "|" and function_of(left.parts[1]) == "trials":
        return left.parts[0], Arguments(left.parts[1])["n"]
    if function_of(left) == "p":
        return Arguments(left)["successes"], Arguments(left)["trials"]
    if function_of(left) != "cbind":
        return left, None
    if len(left.parts) != 2:
        raise Refusal(left, "Write cbind(successes, failures). For several targets, give a list.")
    successes, failures = (each.bare for each in Arguments(left).rest)
    # With cbind(s, n - s), a new row then needs only n.
    taken = [x for x in failures.addends if x.kind == "minus"]
    same = [x for x in taken if str(x.parts[0].bare) == str(successes)]
    if not same:
        return successes, Node("+", (successes, failures), place=left.place)
    others = tuple(x for x in failures.addends if x is not same[0])
    return successes, others[0] if len(others) == 1 else failures._replace(parts=others)


def _stands_alone(node: Node) -> bool:
    return is_bar(node) or is_smooth(node) or function_of(node) in ("offset", "ar")


def _addends(right: Node) -> Iterator[Node]:
    """Yield the parts of the sum, without any brackets that only wrap a bar or an offset."""
    for part in right.addends:
        if part.kind == "()" and any(map(_stands_alone, part.parts[0].addends)):
            is_own = part.parts[0].kind in BARS
            yield from [part] if is_own else _addends(part.parts[0])
        else:
            yield part


def _bracketed(right: Node) -> Node:
    """Take y ~ x | g for y ~ (x | g), as lme4 does."""
    if right.kind not in BARS:
        return right
    slopes, groups = right.parts
    if groups.kind == "+" or any(map(_stands_alone, slopes.addends)):
        raise Refusal(right, "Beside other terms, one with | stands in brackets, as in (x | g).")
    return Node("()", (right,), place=right.place)


def _warn_of_a_bare_bar(right: Node) -> None:
    if right.kind in BARS and right.parts[0].names:
        warn(
            f"Without brackets, all of {right} is one term, as in lme4, so its slopes have no "
            "fixed effect. For those, write as in y ~ x + (1 | group)."
        )


def _autoregression(calls: list[Node]) -> SeriesCall | None:
    if not calls:
        return None
    if len(calls) > 1:
        raise Refusal(calls[1], "A formula has one ar().")
    arguments = Arguments(calls[0])
    if str(arguments.get("p", 1)) != "1" or not arguments["time"].names:
        raise Refusal(calls[0], "It is written ar(time, group), and is of the first order.")
    group = groupings_in(arguments["group"])[-1] if "group" in arguments else None
    return SeriesCall(arguments["time"], group, calls[0])


def _offset(call: Node) -> Node:
    if not call.names:
        raise Refusal(call, "An offset must use a column.")
    return Arguments(call)["x"]


def parsed(
    text: str,
    task: object = None,
    columns: Sequence[str] | None = None,
    others: Collection[str] = (),
) -> ParsedFormula:
    """Read a formula.

    Args:
        text: The formula.
        task: The grouping that carries the tree, if not the first.
        columns: The table's. Until they are known, a dot stands for nothing, and a word such as pi
            for a column.
        others: The columns that options name, which a dot leaves out.
    """
    check_text(text)
    check_not_nlme(text)
    tree = syntax_tree(text)
    if tree.kind != "~":
        raise fault(text, 0, "A formula starts with its target and a ~, as in y ~ x + (x | group).")
    check_not_mgcv(text, tree)
    with pointing_at(text):
        tree = resolved(tree, columns)
        left, right = tree.parts
        response, censoring = response_and_censoring(left.bare)
        response, trials = _response_and_trials(response)
        if not response.names:
            raise Refusal(response, "The target must use a column.")
        parts = list(_addends(_bracketed(right)))
        if columns is not None:
            _warn_of_a_bare_bar(right)
        random = random_terms(filter(is_bar, parts), task)
        offsets = tuple(_offset(each) for each in parts if function_of(each) == "offset")
        autoregression = _autoregression([each for each in parts if function_of(each) == "ar"])

        labels = [node for each in random for node in each.labels.values()]
        taken = {*others, *(name.value for node in (left, *labels) for name in node.names)}
        dot = [name for name in columns or () if name not in taken]
        smooths = SmoothCalls([each.name for each in random])
        plain = [x for x in parts if not is_bar(x) and function_of(x) not in ("offset", "ar")]
        fixed = SumReader(dot, smooths.lines_of).read(plain)
    return ParsedFormula(
        text,
        tree,
        response,
        fixed,
        smooths.kept(fixed),
        random,
        offsets,
        trials,
        autoregression,
        censoring,
        has_columns=columns is not None,
    )
