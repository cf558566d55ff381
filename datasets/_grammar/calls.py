"""The functions that a formula may call, under R's names and Python's, and their arguments."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from math import e, pi

from taskgrove._core import listing
from taskgrove.datasets._encoding import FUNCTIONS, SUMMARIES
from taskgrove.datasets._grammar.syntax import LARGEST, Node, Refusal
from taskgrove.datasets._terms import smooth_functions

# Each function's parameters, in R's order. One with = may be left out, and ... takes any number.
_SIGNATURES = {
    **dict.fromkeys([*FUNCTIONS, "I", "square", "center", "standardize", "offset"], "x"),
    **dict.fromkeys(["as.numeric", "as.integer", "as.logical", "as.character", "as.vector"], "x"),
    **dict.fromkeys([*SUMMARIES, "range", "IQR"], "x na.rm="),
    **dict.fromkeys(["pmin", "pmax"], "x ... na.rm="),
    **dict.fromkeys(["diag", "us"], "bar"),
    "std": "x ddof=",
    "log": "x base=",
    "round": "x digits=",
    "power": "x y",
    "clip": "x a_min a_max",
    "ifelse": "test yes no",
    "scale": "x center= scale=",
    "ave": "x ... FUN=",
    "B": "x success=",
    "dummy": "x levelsToKeep=",
    "quantile": "x probs= na.rm= names=",
    "c": "...",
    "seq": "from to by= length.out=",
    "poly": "x degree= raw= simple=",
    "ns": "x df= knots= intercept= Boundary.knots=",
    "bs": "x df= knots= degree= intercept= Boundary.knots= lower_bound= upper_bound=",
    "factor": "x levels= labels= ordered=",
    "ordered": "x levels= labels=",
    "relevel": "x ref",
    "fct_relevel": "x ...",
    "C": "x contr= base= levels=",
    "T": "x ref=",
    "S": "x omit=",
    "Treatment": "reference=",
    "Sum": "omit=",
    "contr.treatment": "n= base=",
    **dict.fromkeys(["contr.sum", "contr.helmert", "contr.poly"], "n="),
    "cut": "x breaks labels= include.lowest= right= dig.lab= ordered_result=",
    "interaction": "x ... drop= sep=",
    "paste": "x ... sep=",
    "ar": "time group= p=",
    "cbind": "...",
    "p": "successes trials",
    "trials": "n",
    "Surv": "time time2= event= type=",
    "censored": "y status",
    "cens": "status",
}
_ALIASES = {
    **dict.fromkeys(["as.factor", "droplevels"], "factor"),
    **dict.fromkeys(["prop", "proportion"], "p"),
    **dict.fromkeys(["where", "if_else"], "ifelse"),
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "as.ordered": "ordered",
    "as.double": "as.numeric",
    "categorical": "C",
    "binary": "B",
    "paste0": "paste",
    "minimum": "pmin",
    "maximum": "pmax",
    "absolute": "abs",
    "ceil": "ceiling",
    "logit": "qlogis",
    "expit": "plogis",
    "standardise": "standardize",
    "centre": "center",
}
_OTHER_NAMES = {"include_intercept": "intercept", "gr": "group", "decimals": "digits"}
_PACKAGE = re.compile(r"^(\w+:::?|(np|numpy|math)\.)")
_METHOD = re.compile(r"(.+)\.(mean|median|std|min|max|sum)")
# Those that are no column, unless the table has one of just that name.
TRUTHS = {"TRUE": True, "T": True, "True": True, "FALSE": False, "F": False, "False": False}
CONSTANTS = {"pi": pi, "Inf": LARGEST, "np.pi": pi, "math.pi": pi, "np.e": e, "np.inf": LARGEST}
WORDS = frozenset({*TRUTHS, *CONSTANTS, "NULL", "None"})
_CORRELATED = "For residuals that are correlated in time, write ar(time, group)."
_INSTEAD = {
    **dict.fromkeys(["rcs", "cr", "nsk"], "For a natural spline, write ns(x, df = 4)."),
    **dict.fromkeys(["pspline", "hsgp", "gp", "lo"], "For a curve, write s(x)."),
    "t2": "For a surface, write te(x, z).",
    **dict.fromkeys(["ar1", "ou", "corAR1"], _CORRELATED),
    **dict.fromkeys(["cs", "toep", "homdiag", "rr"], "Write (x | g), or (x || g)."),
    "is.na": "Fill the gaps in first, and make a column that says where they were.",
    "Error": "Write the strata as groupings, as in (1 | subject/condition).",
}


def function_of(node: Node) -> str | None:
    """Return the one name by which a call's function is known here, or None for any other node."""
    if node.kind != "call":
        return None
    name = _PACKAGE.sub("", node.value)
    return _ALIASES.get(name, name)


def is_smooth(node: Node) -> bool:
    """Say whether a node calls for a smooth term. te() stands for several."""
    return node.kind == "call" and function_of(node) in (*smooth_functions(), "te")


class Arguments(dict[str, Node]):
    """A call's arguments by parameter, matched as in R: by name, by its start, and then by place.

    One that is NULL counts as left out. Those that ... takes are the `rest`.
    """

    def __init__(self, call: Node) -> None:
        super().__init__()
        self.call = call
        signature = _SIGNATURES[str(function_of(call))].split()
        names = [each.rstrip("=") for each in signature]
        unnamed = []
        for part in call.parts:
            if part.kind != "=":
                unnamed.append(part)
            elif names == ["..."]:
                unnamed += part.parts
            else:
                self[self._parameter(part, names)] = part.parts[0]
        self.rest: list[Node] = []
        for name in (name for name in names if name not in self):
            if name == "...":
                self.rest, unnamed = unnamed, []
            elif unnamed:
                self[name] = unnamed.pop(0)
        for name in [
            x for x in self if self[x].kind == "word" and str(self[x]) in ("NULL", "None")
        ]:
            del self[name]
        if unnamed or any(x not in self and x[-1] not in "=." for x in signature):
            usage = f"{call.value}({', '.join(signature)})"
            raise Refusal(call, f"It is written {usage}, where a name with = may be left out.")

    def _parameter(self, argument: Node, names: list[str]) -> str:
        given = _OTHER_NAMES.get(argument.value, argument.value)
        options = [name for name in names if name != "..."]
        found = [given] if given in options else [x for x in options if x.startswith(given)]
        if len(found) != 1:
            raise Refusal(self.call, f"It has no option {given!r}, but only {listing(options, 9)}.")
        if found[0] in self:
            raise Refusal(self.call, f"It has {found[0]} twice.")
        return found[0]

    def flag(self, name: str, default: bool) -> bool:
        """Read an option that is TRUE or FALSE."""
        if name not in self:
            return default
        if str(self[name]) not in (*TRUTHS, "0", "1"):
            raise Refusal(self.call, f"{name} is TRUE or FALSE.")
        return TRUTHS.get(str(self[name]), str(self[name]) == "1")


def _with_words(call: Node) -> Node:
    """Mark the arguments that name a function or a coding, which would pass for columns."""
    parameter = {"C": "contr", "ave": "FUN"}.get(str(function_of(call)))
    word = Arguments(call).get(parameter) if parameter else None

    def marked(node: Node) -> Node:
        if node.kind == "=":
            return node._replace(parts=(marked(node.parts[0]),))
        is_option = node is word or (node not in call.parts and str(node) in (*TRUTHS, "NULL"))
        return node._replace(kind="word") if is_option and node.kind == "name" else node

    return call._replace(parts=tuple(map(marked, call.parts)))


def _checked_call(call: Node) -> Node:
    name = str(function_of(call))
    if name == "Q" and [part.kind for part in call.parts] == ["text"]:  # patsy's backticks
        return call.parts[0]._replace(kind="name")
    if not call.parts and (method := _METHOD.fullmatch(name)):  # as x.mean()
        column = Node("name", value=method[1], place=call.place)
        return call._replace(parts=(column,), value=method[2].replace("std", "sd"))
    if name in _SIGNATURES:
        Arguments(call)
    elif not is_smooth(call):
        near = get_close_matches(name, [*_SIGNATURES, *_ALIASES, *smooth_functions()], 1, 0.75)
        advice = f"Did you mean {near[0]}()?" if near else "Make that column first."
        unknown = f"A formula runs no code, and knows no function {name[:40]}."
        raise Refusal(call, f"{unknown} {_INSTEAD.get(name, advice)}")
    return _with_words(call)


def resolved(node: Node, columns: Collection[str] | None) -> Node:
    """Check each call, and tell words such as pi from columns, if the table's are known."""
    if node.kind == "name" and node.value in WORDS and columns is not None:
        return node if node.value in columns else node._replace(kind="word")
    if node.kind == "index" and node.parts[-1].kind == "name":  # bambi's y[yes]
        node = node._replace(parts=(*node.parts[:-1], node.parts[-1]._replace(kind="text")))
    if node.parts:
        kind, parts, value, place = node
        node = Node(kind, tuple([resolved(part, columns) for part in parts]), value, place)
    return _checked_call(node) if node.kind == "call" else node
