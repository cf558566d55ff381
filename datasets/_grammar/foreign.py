"""Random effects as nlme and mgcv write them, and the formula that says the same here."""

import re

from taskgrove._core import InputError
from taskgrove.datasets._grammar.calls import function_of
from taskgrove.datasets._grammar.syntax import Node, fault

_RANDOM = re.compile(r"\s*,?\s*\b(?<!`)random\s*=(?!=)")
_LISTED = re.compile(r"(?:([\w.]+)\s*=\s*)?(?:(pd\w+)\s*\(\s*)?(?:form\s*=\s*)?~")
_SERIAL = re.compile(r"corC?AR1\([^~]*~\s*([\w.]+)\s*\|\s*([\w./]+)")


def _up_to_its_end(text: str) -> str:
    """Cut an argument of a call off at its comma or closing bracket."""
    depth = 0
    for place, letter in enumerate(text):
        depth += (letter == "(") - (letter == ")")
        if depth < 0 or (letter == "," and not depth):
            return text[:place].strip()
    return text.strip()


def _bars_of(random: str) -> list[str]:
    """Translate ~ x | g, or list(a = ~ 1, b = pdDiag(~ x)), in which b is nested in a."""
    bars = []
    outer: list[str] = []
    for found in _LISTED.finditer(random):
        slopes, _, group = _up_to_its_end(random[found.end() :]).partition("|")
        outer.append(found[1] or group.strip() or "group")
        bar = "||" if found[2] == "pdDiag" else "|"
        bars.append(f"({slopes.strip()} {bar} {':'.join(outer)})")
    return bars


def refuse_random(fixed: object, random: object) -> InputError:
    """Make the error for nlme's random=, which gives the formula to use."""
    text = str(random)[:2000].strip()
    text = _up_to_its_end(text if "~" in text else f"~ {text}")
    bars = _bars_of(text) or ["(1 | group)"]
    if serial := _SERIAL.search(str(random)[:2000]):
        bars.append(f"ar({serial[1]}, {serial[2].replace('/', ':')})")
    formula = " + ".join([fixed.strip() if isinstance(fixed, str) else "y ~ x", *bars])
    return InputError(f"random= is nlme's. Here the random effects stand in the formula: {formula}")


def check_not_nlme(text: str) -> None:
    """Refuse the arguments of a call of `lme` that were pasted as one text."""
    if text.count("~") > 1 and (found := _RANDOM.search(" ".join(text.split()))):
        fixed = _up_to_its_end(found.string[: found.start()])
        raise refuse_random(re.sub(r"^fixed ?=", "", fixed), found.string[found.end() :])


def _option(call: Node, name: str) -> Node | None:
    return next((x.parts[0] for x in call.parts if x.kind == "=" and x.value == name), None)


def _variables(call: Node) -> list[str]:
    return [_written(part) for part in call.parts if part.kind != "="]


def _written(node: Node) -> str:
    """Spell a node so that it can be pasted, with backticks where a name needs them."""

    def quoting(each: Node) -> Node:
        is_odd = each.kind == "name" and not each.value.replace(".", "_").isidentifier()
        value = f"`{each.value}`" if is_odd else each.value
        return each._replace(value=value, parts=tuple(map(quoting, each.parts)))

    return str(quoting(node))


def check_not_mgcv(text: str, tree: Node) -> None:
    """Refuse s(g, bs = "re"), and give the formula with bars in its place."""
    left, right = tree.parts
    smooths = [x for x in right.addends if function_of(x) == "s" and _variables(x)]
    random = [x for x in smooths if str(_option(x, "bs")) == '"re"']
    if not random:
        return
    groups = {_variables(call)[0] for call in random if len(_variables(call)) == 1}
    others = {_written(name) for x in right.addends if x not in random for name in x.names}

    def as_bar(call: Node) -> Node:
        names = _variables(call)
        # mgcv takes them in any order, so the rest of the formula must say which is the grouping.
        group = max(reversed(names), key=lambda name: (name in groups, name not in others))
        by = _option(call, "by")
        slopes = [name for name in names if name != group] + ([_written(by)] if by else [])
        varying = f"0 + {':'.join(slopes)}" if slopes else "1"
        return Node("word", value=f"({varying} | {group})")

    terms = tuple(as_bar(each) if each in random else each for each in right.addends)
    formula = f"{_written(left)} ~ {_written(Node('+', terms))}"
    raise fault(text, random[0].place, f'bs = "re" is mgcv\'s. Here that is written {formula}')
