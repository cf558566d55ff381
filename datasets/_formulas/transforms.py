"""From the tree of a transform, such as log(x + 1) or x > mean(x), to its recipe."""

from collections.abc import Callable
from operator import ge, gt, le, lt

import numpy as np
import pandas as pd

from taskgrove._core import listing, quoted, warn
from taskgrove.datasets._columns import (
    AnySeries,
    factorise,
    in_pandas,
    is_date,
    parsed_numbers,
    positions,
)
from taskgrove.datasets._encoding import ARITHMETIC, FUNCTIONS, SUMMARIES, Step, summaries
from taskgrove.datasets._formulas.bases import BASES
from taskgrove.datasets._formulas.factors import FACTORS, combined, place_among, scored
from taskgrove.datasets._formulas.values import (
    COLUMN,
    LABELS,
    NUMBERS,
    TRUTH,
    Evaluator,
    Value,
    balanced,
)
from taskgrove.datasets._grammar import CONSTANTS, TRUTHS, Arguments, Node, Refusal, function_of

_MOST_VALUES = 1000  # in seq() or 1:n
_ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_LOGICAL = {"!": "!", "&": "&", "&&": "&", "|": "|", "||": "|"}
_MISPLACED = {
    "offset": "An offset is added as a term of its own, as in y ~ x + offset(log(n)) + (1 | g).",
    "ar": "It is added as a term of its own, as in y ~ x + (1 | g) + ar(time, g).",
    **dict.fromkeys(
        ["cbind", "p", "trials", "Surv", "censored", "cens"],
        "It stands before the ~, as the target.",
    ),
    **dict.fromkeys(["diag", "us"], "It holds a term with a bar, as in diag(x | g)."),
    **dict.fromkeys(["seq", "range"], "It gives several values, as for knots= or breaks=."),
}


def _of(operation: str, *parts: Step | float) -> Step:
    return Step(operation, tuple(x if isinstance(x, Step) else Step.number(x) for x in parts))


def _log(of: Evaluator, arguments: Arguments) -> Step:
    step = _of("log", of.numbers(arguments["x"]))
    if "base" not in arguments:
        return step
    return _of("/", step, _of("log", of.numbers(arguments["base"])))


def _round(of: Evaluator, arguments: Arguments) -> Step:
    unit = 10.0 ** of.whole(arguments, "digits", 0, -15, 15)
    return _of("round", of.numbers(arguments["x"]), unit)


def _extreme(of: Evaluator, arguments: Arguments) -> Step:
    parts = [of.numbers(node) for node in (arguments["x"], *arguments.rest)]
    return balanced(str(function_of(arguments.call)), parts)


def _clip(of: Evaluator, arguments: Arguments) -> Step:
    x, least, most = (of.numbers(arguments[name]) for name in ("x", "a_min", "a_max"))
    return _of("pmin", _of("pmax", x, least), most)


def _summary(of: Evaluator, arguments: Arguments) -> Step:
    """Sum up the training rows. NumPy's sd and variance are over n, and R's over n − 1."""
    call = arguments.call
    name = str(function_of(call))
    if name == "mean":
        return Step.number(of.moments(of.numbers(arguments["x"]), arguments["x"])[1])
    x = of.amounts(of.numbers(arguments["x"]), arguments["x"])
    if name == "IQR":
        return Step.number(np.ptp(np.quantile(x, [0.25, 0.75])))
    if name == "std" or call.value in ("np.var", "numpy.var"):
        variance = x.var(ddof=of.whole(arguments, "ddof", 0, 0, 1))
        return Step.number(np.sqrt(variance) if name == "std" else variance)
    with np.errstate(all="ignore"):
        found = Step.number(pd.Series(x).agg(SUMMARIES[name]))
    found.finite(pd.DataFrame(index=[0]), str(call))  # which refuses an overflow, or one row's sd
    return found


def _scale(of: Evaluator, arguments: Arguments) -> Step:
    """As in R, the unit is the root mean square about the centre, over n − 1. bambi's
    standardize() takes it over n, and its center() has none."""
    function = function_of(arguments.call)
    step = of.numbers(arguments["x"])
    rows, mean, sd = of.moments(step, arguments["x"])

    def setting(name: str, usual: float, without: float) -> float:
        if name in arguments and str(arguments[name]) not in TRUTHS:
            return of.number(arguments[name])
        return usual if arguments.flag(name, True) else without

    centre = setting("center", mean, 0.0)
    count = rows if function == "standardize" else max(rows - 1, 1)
    spread = np.hypot(sd, mean - centre) * np.sqrt(rows / count) if sd else 0.0
    unit = 1.0 if function == "center" else setting("scale", spread, 1.0)
    if not unit:
        raise Refusal(arguments.call, "What it scales never varies, or its scale is 0.")
    return _of("/", _of("-", step, centre), unit)


def _ave(of: Evaluator, arguments: Arguments) -> Step:
    call = arguments.call
    function = arguments.get("FUN", Node("word", value="mean"))
    summary = str(function_of(function._replace(kind="call", value=str(function.value))))
    if summary not in SUMMARIES or function.parts:
        raise Refusal(call, f"FUN is one of {listing(SUMMARIES, 12)}.")
    step = of.numbers(arguments["x"])
    parts = [of.labels(node).step for node in arguments.rest] or [Step.label("all")]
    groups = parts[0] if len(parts) == 1 else Step("labels", tuple(parts))
    rows = of.every_row(arguments["x"], step, groups)
    codes, labels = factorise(groups.made(rows, str(call)))
    found = summaries(step.finite(rows, str(arguments["x"])), codes, summary)
    if not np.isfinite(found).all():
        raise Refusal(call, f"Its {summary} needs two rows in every group.")
    return Step("ave", (step, groups), tuple(found.tolist()), (summary, *labels))


def _holds_dates(values: AnySeries) -> bool:
    return values.dtype.kind not in "iufb" and all(map(is_date, in_pandas(values).iloc[:20]))


def _as_numeric(of: Evaluator, arguments: Arguments) -> Step:
    """As in R, a factor gives its levels' places, and a date its days since 1970. Text gives the
    numbers that it spells."""
    call, node = arguments.call, arguments["x"]
    value = of.value(node)
    is_factor = value.kind == LABELS and function_of(node) != "as.character"
    if function_of(node) == "as.character":
        value = of.value(Arguments(node)["x"])
        value = Value(value.step, COLUMN) if value.step.kind == "column" else value
    elif value.kind == COLUMN:
        is_factor = isinstance(of.frame[value.step.words[0]].dtype, pd.CategoricalDtype)
    step = value.step
    if value.kind == COLUMN and not is_factor and _holds_dates(of.frame[step.words[0]]):
        step = Step("days", (step,))
    elif value.kind in (COLUMN, LABELS):
        spelled = parsed_numbers(step.made(of.frame, str(node)))
        are_numbers = bool(np.isfinite(spelled).all())
        if is_factor or step.gives_labels or not (are_numbers or of.kind(value) == TRUTH):
            levels = of.levels(step, node)
            places = np.arange(1.0, len(levels) + 1)
            own = parsed_numbers(pd.Series(levels, dtype=object))
            if is_factor and are_numbers and (own != places).any():
                warn(
                    f"As in R, {call} gives each level's place, 1, 2 and so on, since "
                    f"{quoted(str(node))} is a factor. For the numbers that its labels spell, "
                    f"write as.numeric(as.character({node}))."
                )
            step = scored(of, step, node, levels, own if are_numbers and not is_factor else places)
    return _of("trunc", step) if function_of(call) == "as.integer" else _of("+", step, 0)


def _binary(of: Evaluator, arguments: Arguments) -> Step:
    """As in bambi, the success is the first level unless it is named."""
    step = of.labels(arguments["x"]).step
    levels = of.levels(step, arguments["x"])
    named = of.constant_labels(arguments["success"]) if "success" in arguments else levels[:1]
    wanted = tuple(levels[place_among(levels, text, arguments.call)] for text in named)
    return Step("among", (step,), words=wanted)


_NUMERIC: dict[str, Callable[[Evaluator, Arguments], Step]] = {
    **dict.fromkeys([*SUMMARIES, "std", "IQR"], _summary),
    **dict.fromkeys(["scale", "center", "standardize"], _scale),
    **dict.fromkeys(["as.numeric", "as.integer"], _as_numeric),
    **dict.fromkeys(["pmin", "pmax"], _extreme),
    "log": _log,
    "round": _round,
    "square": lambda of, x: _of("^", of.numbers(x["x"]), 2),
    "power": lambda of, x: _of("^", of.numbers(x["x"]), of.numbers(x["y"])),
    "quantile": lambda of, x: Step.number(of.number(x.call)),
    "clip": _clip,
    "ave": _ave,
    "B": _binary,
}


class Transforms(Evaluator):
    """Reads R's operators and functions, and makes their recipes."""

    def value(self, node: Node) -> Value:
        if node.kind == "name":
            return Value(Step.column(node.value), COLUMN)
        if node.kind == "number":
            return Value(Step.number(node.value))
        if node.kind == "text":
            if not node.value.strip():
                raise Refusal(node, "An empty label counts as missing. Give it a word.")
            return Value(Step.label(node.value), LABELS)
        if node.kind == "word" and node.value in CONSTANTS:
            return Value(Step.number(CONSTANTS[node.value]))
        if node.kind == "word" and node.value in TRUTHS:
            return Value(Step.number(TRUTHS[node.value]), TRUTH)
        if node.kind == "()":
            return self.value(node.bare)
        if node.kind == "{}":
            return self._as_it_is(node.parts[0])
        if node.kind == "index":
            return self._indexed(node)
        return self._call(node) if node.kind == "call" else self._operator(node)

    def _as_it_is(self, node: Node) -> Value:
        """A column of numbers gets a step of its own, so that I(x) is not taken for x."""
        value = self.value(node)
        is_numbers = value.kind == COLUMN and self.kind(value) == NUMBERS
        return Value(_of("+", value.step, 0)) if is_numbers else value

    def _operator(self, node: Node) -> Value:
        if node.kind in ("neg", "minus"):
            return Value(_of("-", 0, self.numbers(node.parts[0])))
        if node.kind in ARITHMETIC:
            for part in (x for x in node.parts if x.kind == "word" and x.value in ("T", "F")):
                raise Refusal(part, "The table has no such column. For a truth, write it in full.")
            return Value(balanced(node.kind, list(map(self.numbers, node.parts))))
        if node.kind in _LOGICAL:
            return Value(_of(_LOGICAL[node.kind], *map(self.numbers, node.parts)), TRUTH)
        if node.kind in ("==", "!=", *_ORDERS):
            return Value(self._comparison(node), TRUTH)
        if node.kind == "%in%":
            return Value(self._among(node, *node.parts), TRUTH)
        if node.kind == ":" and all(self.kind(self.value(x)) == LABELS for x in node.parts):
            return combined(self, node, node.parts, ":")
        raise Refusal(node, "A transform takes columns, numbers, operators and functions.")

    def _among(self, whole: Node, node: Node, listed: Node) -> Step:
        """A label that no row has is most likely misspelt, so it is refused, or warned of."""
        value = self.value(node)
        step = self.labels(node).step
        wanted = self.constant_labels(listed)
        if self.kind(value) == LABELS and wanted:
            levels = self.levels(step, node)
            places = positions(wanted, levels)
            absent = [text for text, place in zip(wanted, places, strict=True) if place < 0]
            if len(absent) == len(wanted):
                place_among(levels, absent[0], whole)
            if absent:
                warn(f"In {whole}, no row has {listing(absent)}.")
        return Step("among", (step,), words=tuple(wanted))

    def _comparison(self, node: Node) -> Step:
        operator = node.kind
        left, right = node.parts
        first, second = self.value(left), self.value(right)
        if first.is_constant:
            operator = _MIRRORED.get(operator, operator)
            left, right, first, second = right, left, second, first
        if LABELS not in (self.kind(first), self.kind(second)):
            return _of(operator, first.step, second.step)
        if operator in _ORDERS:
            return self._by_order(node, operator, first, right)
        if second.is_constant:
            same = self._among(node, left, right)
        else:
            same = Step("same", (self.labels(left).step, self.labels(right).step))
        return same if operator == "==" else _of("!", same)

    def _by_order(self, node: Node, operator: str, value: Value, limit: Node) -> Step:
        """Compare levels that have an order. Text has none that a user would expect."""
        values = value.step.made(self.frame, str(node))
        is_ordered = value.coding == "poly" or getattr(values.dtype, "ordered", False)
        if not is_ordered or not self.value(limit).is_constant:
            raise Refusal(node, "Labels have no order. Use == or %in%, or as.numeric().")
        levels = self.levels(value.step, node)
        place = place_among(levels, self.constant_labels(limit)[0], node)
        passes = _ORDERS[operator](np.arange(len(levels)), place)
        return scored(self, value.step, node, levels, passes.astype(float))

    def _indexed(self, node: Node) -> Value:
        """Read bambi's y["yes"], and R's scale(x)[, 1] or poly(x, 2)[, 2]."""
        inside, *index = node.parts
        if [part.kind for part in index] == ["text"]:
            return Value(self._among(node, inside, index[0]), TRUTH)
        if len(index) == 2 and not str(index[0]) and function_of(inside) in ("scale", *BASES):
            columns = self.columns(inside) or [self.numbers(inside)]
            if (place := self.number(index[1]) - 1) in range(len(columns)):
                return Value(columns[int(place)])
        raise Refusal(node, 'Brackets take a level, as in y["yes"], or a column of a basis.')

    def columns(self, node: Node) -> list[Step]:
        """Make the recipes of a basis, such as ns(x, 3), or none for any other node."""
        function = function_of(node)
        return BASES[function](self, Arguments(node)) if function in BASES else []

    def _chosen(self, arguments: Arguments) -> Value:
        test = self.numbers(arguments["test"])
        sides = [self.value(arguments[name]) for name in ("yes", "no")]
        kinds = set(map(self.kind, sides))
        if LABELS in kinds:
            yes, no = (self.labels(arguments[name]).step for name in ("yes", "no"))
            return Value(Step("choice", (test, yes, no)), LABELS)
        kind = TRUTH if kinds == {TRUTH} else NUMBERS
        return Value(_of("ifelse", test, *(side.step for side in sides)), kind)

    def _call(self, node: Node) -> Value:
        function = str(function_of(node))
        if function in BASES:
            first, *others = self.columns(node)
            if not others:
                return Value(first)
        if function in _NUMERIC:
            return Value(_NUMERIC[function](self, Arguments(node)))
        if function in FACTORS:
            return FACTORS[function](self, Arguments(node))
        if function in FUNCTIONS:
            return Value(_of(function, self.numbers(Arguments(node)["x"])))
        if function == "ifelse":
            return self._chosen(Arguments(node))
        if function == "as.logical":
            return Value(_of("!=", self.numbers(Arguments(node)["x"]), 0), TRUTH)
        if function in ("I", "as.vector", "c") and len(node.parts) == 1:
            arguments = Arguments(node)
            return self._as_it_is(arguments.get("x") or arguments.rest[0])
        usual = (
            f"{node.value}() cannot stand inside another function, or where one column is needed."
        )
        raise Refusal(node, _MISPLACED.get(function, usual))

    def constants(self, node: Node) -> list[float | str]:
        node = node.bare
        function = function_of(node)
        if node.kind == "list" or function == "c":
            parts = Arguments(node).rest if function else node.parts
            found = [each for part in parts for each in self.constants(part)]
        elif node.kind == ":" or function == "seq":
            found = list(self._sequence(node).tolist())
        elif function in ("quantile", "range"):
            found = list(self._quantiles(Arguments(node)).tolist())
        elif node.kind in ("*", "/") and self._is_several(node.parts[0]):  # as 1:3 / 4
            operands = self.constant_numbers(node.parts[0]), self.number(node.parts[1])
            with np.errstate(all="ignore"):
                found = list(np.nan_to_num(ARITHMETIC[node.kind](*operands)).tolist())
        else:
            found = [self.constant(node)]
        if len(found) > _MOST_VALUES:
            raise Refusal(node, f"It has over {_MOST_VALUES:,} values.")
        return found

    def _is_several(self, node: Node) -> bool:
        return node.bare.kind in (":", "list") or function_of(node.bare) in ("c", "seq")

    def _sequence(self, node: Node) -> np.ndarray:
        options = Arguments(node) if node.kind == "call" else None
        ends = node.parts if options is None else (options["from"], options["to"])
        first, last = map(self.number, ends)
        if options and "length.out" in options:
            return np.linspace(first, last, self.whole(options, "length.out", 0, 1, _MOST_VALUES))
        step = self.number(options["by"]) if options and "by" in options else None
        step = (1.0 if last >= first else -1.0) if step is None else step
        if not step or not 0 <= (last - first) / step < _MOST_VALUES:
            raise Refusal(node, f"It must reach its end, within {_MOST_VALUES:,} values.")
        return first + step * np.arange(int((last - first) / step + 1e-10) + 1)

    def _quantiles(self, arguments: Arguments) -> np.ndarray:
        shares = np.linspace(0, 1, 2 if function_of(arguments.call) == "range" else 5)
        if "probs" in arguments:
            shares = self.constant_numbers(arguments["probs"])
        if ((shares < 0) | (shares > 1)).any():
            raise Refusal(arguments.call, "probs lie from 0 to 1.")
        return np.quantile(self.amounts(self.numbers(arguments["x"]), arguments["x"]), shares)
