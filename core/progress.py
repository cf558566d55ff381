"""How a routine says how far it has got."""

from collections.abc import Callable

# The stage, the steps done, and the steps in all, where that is known.
Progress = Callable[[str, int, int | None], None]


def silent(stage: str, done: int, total: int | None) -> None:
    """Show nothing."""
