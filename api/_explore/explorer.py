"""`explore`: one live view of a model's priors, in a browser or in a notebook."""

from typing import Any

from taskgrove._core import InputError, whole_number
from taskgrove._explore.session import Session
from taskgrove._explore.trials import Source
from taskgrove._fit import Fit
from taskgrove.datasets._builtin import load
from taskgrove.datasets._tasks import Tasks, as_tasks, check_order, table_of
from taskgrove.inference._base import EM, check_pairing, check_priors
from taskgrove.models._zoo import MODELS, Model, as_model, name_of

_DEMO_ROWS = 30
_USUAL_SHARE = 0.8


class Explorer:
    """What `taskgrove.explore` returns. A notebook shows it, and `serve` opens it in a browser."""

    def __init__(self, session: Session, /) -> None:
        self._session = session
        self._widget: Any = None

    @property
    def fit(self) -> Fit | None:
        """The fit on show, of the training rows alone. None until there is one."""
        return self._session.fit

    @property
    def pinned(self) -> Fit | None:
        """The fit that is pinned beside the one on show, or None."""
        return self._session.pinned

    def serve(self, port: int = 0, *, browser: bool = True) -> None:
        """Serve the page on 127.0.0.1 until interrupted.

        Args:
            port: The port to listen on, or 0 for any free one.
            browser: Whether to open the page in a browser. Its address is printed either way.
        """
        from taskgrove._explore.server import serve

        serve(self._session, port, browser)

    def _display_(self) -> Any:
        """The widget, by the name that marimo looks for."""
        try:
            from taskgrove._explore.widget import View
        except ImportError as error:
            raise ImportError(
                "A notebook needs the extra 'explore' to show this: in taskgrove's folder, "
                "pip install '.[explore]'. Without it, call .serve() to use a browser."
            ) from error
        self._widget = self._widget or View(self._session)
        return self._widget

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self._display_()._repr_mimebundle_(**options)

    def __repr__(self) -> str:
        return "<Explorer: show it in a notebook, or call .serve() to open it in a browser>"


def explorer_for(
    data: Tasks | None, code: str, model: str | Model, train: float | None, seed: int
) -> Explorer:
    """`code` is the Python that makes `data`."""
    if train is None:
        train = _DEMO_ROWS if data is None else _USUAL_SHARE
    if data is None:
        data = load("bikeshare")
        code = 'data = tg.datasets.load("bikeshare")'
    table = table_of(data).in_memory("explore")
    chosen = as_model(model)
    check_pairing(chosen, EM())
    check_priors(chosen)
    if not isinstance(chosen, Model) or type(chosen) not in MODELS.values():
        raise InputError(
            f"explore takes a class of taskgrove.models, not a subclass of {name_of(chosen)}."
        )
    return Explorer(Session(Source(table, code, whole_number(seed, "seed", 0)), chosen, train))


def explore(
    data: Any = None,
    model: str | Model = "weight-diffusion",
    *,
    train: float | None = None,
    seed: int = 0,
    formula: str | None = None,
    **options: Any,
) -> Explorer:
    """Change priors and watch the fit follow.

    Args:
        data: The rows, as for `fit`. The default is the data set "bikeshare".
        model: The model to start from: a name, or an object from `taskgrove.models`.
        train: The training rows a task, as for `Tasks.split`. The rest are held out. The default is
            a share of 0.8, or 30 rows of bikeshare. If each task has one row, all are fitted.
        seed: For the split and the fits.
        formula: In lme4's syntax, such as `"y ~ x + (x | site)"`, where `data` is a table.
        **options: Where `data` is a table, any option of `Tasks.from_formula`, such as
            `likelihood` or `task`. Without a formula, any of `Tasks.from_frame` or `from_file`.

    Returns:
        The view. A notebook shows it, and its `serve` opens it in a browser.
    """
    check_order("explore", formula, data, model)
    if data is not None or formula is not None or options:
        data = as_tasks(data, formula, options)
    return explorer_for(data, "# data is the Tasks that you explored.", model, train, seed)
