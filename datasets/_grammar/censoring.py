"""A censored target, as R's survival, bambi and brms write it before the ~."""

from typing import NamedTuple

from taskgrove.datasets._grammar.calls import Arguments, function_of
from taskgrove.datasets._grammar.syntax import Node, Refusal

_SIDES = {"right": 1, "left": -1}


class Censoring(NamedTuple):
    """What says which rows are censored."""

    call: Node
    status: Node
    # Under Surv(), the status says whether the event was seen, and this is 1 if it was otherwise
    # later, or -1 if earlier. It is None where the status says the side itself.
    side: int | None = None


def _of_surv(call: Node) -> tuple[Node, Censoring | None]:
    given = Arguments(call)
    kind = given["type"].value if "type" in given else "right"
    if kind not in _SIDES or {"time2", "event"} <= given.keys():
        raise Refusal(
            call,
            "Write Surv(time, event), or Surv(time, event, type = 'left'). Intervals and late "
            "entries are not served. For rows that are censored on either side, use censored=.",
        )
    event = given.get("event", given.get("time2"))
    return given["time"].bare, None if event is None else Censoring(call, event.bare, _SIDES[kind])


def response_and_censoring(left: Node) -> tuple[Node, Censoring | None]:
    """Read Surv(time, event), censored(y, status) or y | cens(status), or else a plain target."""
    if function_of(left) == "Surv":
        return _of_surv(left)
    if function_of(left) == "censored":
        given = Arguments(left)
        return given["y"].bare, Censoring(left, given["status"].bare)
    if left.kind == "|" and function_of(call := left.parts[1]) == "cens":
        return left.parts[0].bare, Censoring(call, Arguments(call)["status"].bare)
    return left, None
