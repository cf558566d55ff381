"""The functions that give a factor: its levels, their order, and their contrasts."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from taskgrove._core import Float, listing, quoted, suggestion
from taskgrove.datasets._columns import MOST_WEIGHTS, factorise, label, positions
from taskgrove.datasets._encoding import Step, polynomials
from taskgrove.datasets._formulas.bases import orthogonal_recurrences
from taskgrove.datasets._formulas.values import LABELS, Evaluator, Value
from taskgrove.datasets._grammar import LARGEST, TRUTHS, Arguments, Node, Refusal, function_of

_CODINGS = {"treatment": "treatment", "sum": "sum", "helmert": "helmert", "poly": "poly"}


def relabelled(step: Step, old: Sequence[str], new: Sequence[str]) -> Step:
    return Step("relabel", (step,), words=(*old, *new))


def place_among(levels: Sequence[str], wanted: str, call: Node) -> int:
    """Find a level that a call names, or refuse the call."""
    (place,) = positions([wanted], levels)
    if place < 0:
        raise Refusal(call, f"No row has the level {quoted(wanted)}. {suggestion(wanted, levels)}")
    return int(place)


def _factor(of: Evaluator, arguments: Arguments) -> Value:
    call = arguments.call
    value = of.labels(arguments["x"])
    if function_of(call) == "ordered" or arguments.flag("ordered", False):
        value = value._replace(coding="poly")
    if not {"levels", "labels"} & arguments.keys():
        return value
    present = of.levels(value.step, call)
    old = of.constant_labels(arguments["levels"]) if "levels" in arguments else list(present)
    new = of.constant_labels(arguments["labels"]) if "labels" in arguments else old
    unlisted = [x for x, place in zip(present, positions(present, old), strict=True) if place < 0]
    if unlisted:
        raise Refusal(call, f"Some rows have {listing(unlisted)}. List those, or drop the rows.")
    if len(set(old)) < len(old) or len(new) != len(old) or not all(new):
        raise Refusal(call, f"It needs {len(set(old))} levels, each once, and a label for each.")
    return value._replace(step=relabelled(value.step, old, new))


def _with_first(of: Evaluator, value: Value, call: Node, places: Sequence[int]) -> Value:
    levels = of.levels(value.step, call)
    order = list(dict.fromkeys([*(levels[place] for place in places), *levels]))
    return Value(relabelled(value.step, order, order), LABELS)


def _reference(of: Evaluator, value: Value, call: Node, wanted: Node, first: int | None) -> int:
    """Find the level that an option names, or that it counts to from `first`.

    R's options count, from 1. Those of patsy name a level if they can, and otherwise count from 0.
    """
    levels = of.levels(value.step, call)
    text = of.constant_labels(wanted)
    if len(text) != 1:
        raise Refusal(call, "Name one level.")
    is_number = str(wanted) not in TRUTHS and not isinstance(of.constants(wanted)[0], str)
    if first is None or not is_number or (first == 0 and text[0] in levels):
        return place_among(levels, text[0], call)
    place = of.number(wanted) - first
    if place not in range(len(levels)):
        raise Refusal(call, f"A number counts the levels from {first}, and a level is in quotes.")
    return int(place)


def _relevel(of: Evaluator, arguments: Arguments) -> Value:
    call = arguments.call
    value = of.labels(arguments["x"])
    first = 1 if function_of(call) == "relevel" else None
    wanted = [arguments["ref"]] if "ref" in arguments else arguments.rest
    if function_of(call) == "fct_relevel":
        levels = of.levels(value.step, call)
        texts = [text for node in wanted for text in of.constant_labels(node)]
        return _with_first(of, value, call, [place_among(levels, text, call) for text in texts])
    return _with_first(of, value, call, [_reference(of, value, call, x, first) for x in wanted])


def _summed_to_zero(of: Evaluator, value: Value, call: Node, omit: Node | None) -> Value:
    if omit is not None:
        levels = list(of.levels(value.step, call))
        levels.append(levels.pop(_reference(of, value, call, omit, 0)))
        value = value._replace(step=relabelled(value.step, levels, levels))
    return value._replace(coding="sum")


def _coded(of: Evaluator, arguments: Arguments) -> Value:
    """C(x, contr, base) is R's, and C(x, Treatment("b"), levels) is that of patsy and bambi."""
    call = arguments.call
    value = _factor(of, arguments)
    contrast = arguments.get("contr")
    name = "treatment" if contrast is None else function_of(contrast) or str(contrast.value)
    coding = _CODINGS.get(name.removeprefix("contr.").casefold())
    if coding is None:
        raise Refusal(call, "The contrasts are Treatment, Sum, contr.helmert and contr.poly.")
    options = Arguments(contrast) if contrast and contrast.kind == "call" else {}
    base = arguments.get("base") or options.get("base")
    if base is not None and coding != "treatment":
        raise Refusal(call, "base goes with treatment contrasts.")
    if coding == "sum":
        return _summed_to_zero(of, value, call, options.get("omit"))
    if (wanted := base or options.get("reference")) is not None:
        return _with_first(of, value, call, [_reference(of, value, call, wanted, 1 if base else 0)])
    return value._replace(coding=coding)


def _interval_labels(breaks: np.ndarray, digits: int, is_right: bool, is_closed: bool) -> list[str]:
    """Name the intervals as R does, with more digits where two breaks would look alike."""
    ends = np.where(np.abs(breaks) < LARGEST, breaks + 0.0, breaks * np.inf)
    for count in range(digits, 18):
        texts = [f"{end:.{count}g}".replace("inf", "Inf") for end in ends]
        if len(set(texts)) == len(texts):
            break
    labels = [f"({a},{b}]" if is_right else f"[{a},{b})" for a, b in pairwise(texts)]
    if is_closed:
        place = 0 if is_right else -1
        labels[place] = f"[{labels[place][1:-1]}]"
    return labels


def _breaks(of: Evaluator, arguments: Arguments, step: Step) -> np.ndarray:
    breaks = np.sort(of.constant_numbers(arguments["breaks"]))
    if len(breaks) == 1:
        x = of.amounts(step, arguments["x"])
        breaks = np.linspace(x.min(), x.max(), of.whole(arguments, "breaks", 0, 2, 1000) + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * np.ptp(x) / 1000
    if not np.diff(breaks).all():
        raise Refusal(arguments.call, "Its breaks must all differ.")
    return breaks


def _cut(of: Evaluator, arguments: Arguments) -> Value:
    step = of.numbers(arguments["x"])
    breaks = _breaks(of, arguments, step)
    is_right, is_closed = arguments.flag("right", True), arguments.flag("include.lowest", False)
    with np.errstate(invalid="ignore"):
        digits = of.whole(arguments, "dig.lab", 3, 1, 15)
        labels = _interval_labels(breaks, digits, is_right, is_closed)
    are_codes = TRUTHS.get(str(arguments.get("labels"))) is False
    if "labels" in arguments and not are_codes:
        labels = of.constant_labels(arguments["labels"])
    if len(labels) != len(breaks) - 1 or not all(labels):
        raise Refusal(arguments.call, f"It needs {len(breaks) - 1} labels, one for each interval.")
    # The recipe's intervals hold their upper ends, so any other end moves down by one bit.
    is_lowered = np.full(len(breaks), not is_right)
    if is_closed:
        is_lowered[0 if is_right else -1] = is_right
    edges = np.where(is_lowered, np.nextafter(breaks, -np.inf), breaks)
    step = Step("cut", (step,), tuple(edges.tolist()), tuple(labels))
    if are_codes:
        return Value(scored(of, step, arguments.call, labels, np.arange(1.0, len(breaks))))
    return Value(step, LABELS, "poly" if arguments.flag("ordered_result", False) else "treatment")


def combined(of: Evaluator, call: Node, nodes: Sequence[Node], separator: str) -> Value:
    """Make a level of each combination that the rows have. The first factor changes fastest,
    except in R's a:b. Labels that are pasted together are in their own order."""
    steps = [of.labels(node).step for node in nodes]
    joined = Step("labels", tuple(steps))
    codes, old = factorise(of.categories(joined, call))
    if len(old) > MOST_WEIGHTS:
        raise Refusal(call, f"It has over {MOST_WEIGHTS:,} levels.")
    rows = np.unique(codes, return_index=True)[1]
    texts = [list(map(label, of.categories(step, call).to_pandas().iloc[rows])) for step in steps]
    new = [separator.join(each) for each in zip(*texts, strict=True)]
    if len(set(new)) < len(new):
        raise Refusal(call, "Two different combinations would get one label. Set another sep.")
    ranks = [positions(x, of.levels(step, call)) for x, step in zip(texts, steps, strict=True)]
    order = np.lexsort(ranks if function_of(call) == "interaction" else ranks[::-1])
    return Value(relabelled(joined, [old[j] for j in order], [new[j] for j in order]), LABELS)


def _interaction(of: Evaluator, arguments: Arguments) -> Value:
    call = arguments.call
    usual = "." if function_of(call) == "interaction" else " " * (not call.value.endswith("0"))
    separator = arguments.get("sep", Node("text", value=usual))
    if separator.kind != "text":
        raise Refusal(call, "sep is text in quotes.")
    return combined(of, call, [arguments["x"], *arguments.rest], separator.value)


def _as_character(of: Evaluator, arguments: Arguments) -> Value:
    """Text has no order of its own, so its first level is the first when sorted."""
    step = of.labels(arguments["x"]).step
    return Value(Step("choice", (Step.number(1), step, step)), LABELS)


FACTORS: dict[str, Callable[[Evaluator, Arguments], Value]] = {
    "factor": _factor,
    "ordered": _factor,
    "relevel": _relevel,
    "fct_relevel": _relevel,
    "T": _relevel,
    "S": lambda of, x: _summed_to_zero(of, of.labels(x["x"]), x.call, x.get("omit")),
    "C": _coded,
    "cut": _cut,
    "interaction": _interaction,
    "paste": _interaction,
    "as.character": _as_character,
}


def dummies(of: Evaluator, arguments: Arguments) -> dict[str, Step]:
    """Make lme4's dummy(f, levels): an indicator for each of these levels, or all but the first."""
    step = of.labels(arguments["x"]).step
    levels = of.levels(step, arguments["x"])
    kept = arguments.get("levelsToKeep")
    named = levels[1:] if kept is None else of.constant_labels(kept)
    wanted = [levels[place_among(levels, text, arguments.call)] for text in named]
    if not wanted:
        raise Refusal(arguments.call, "It keeps no level.")
    return {level: Step("among", (step,), words=(level,)) for level in wanted}


def scored(
    of: Evaluator, step: Step, node: Node, levels: Sequence[str], scores: np.ndarray
) -> Step:
    """Make the recipe that gives each level its score, and a new level the rows' mean score."""
    codes, present = factorise(of.categories(step, node))
    mean = np.average(scores[positions(present, levels)][codes], weights=of.counts(step, node))
    return Step("score", (step,), (*scores.tolist(), float(mean)), tuple(levels))


def contrasts(coding: str, count: int) -> dict[str, Float[np.ndarray, " L"]]:
    """Return the columns of R's contr.poly, contr.sum or contr.helmert, by their names' ends."""
    places = np.arange(count)
    if coding == "sum":
        return {str(j + 1): 1.0 * (places == j) - (places == count - 1) for j in places[:-1]}
    if coding == "helmert":
        return {str(j): j * (places == j) - 1.0 * (places < j) for j in places[1:]}
    x = places.astype(float)
    powers = [polynomials(x, each)[-1] for each in orthogonal_recurrences(x, count - 1)]
    names = [".L", ".Q", ".C", *(f"^{power}" for power in places[4:])]
    return {name: column / np.sqrt(count) for name, column in zip(names, powers, strict=False)}
