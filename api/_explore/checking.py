"""The check against MCMC, in a process of its own.

The sampler cannot be interrupted while it compiles, which can take a minute. A process can.
"""

from typing import Any

from joblib import wrap_non_picklable_objects

from taskgrove._core import Helper, InputError, Progress, collected_warnings, tell
from taskgrove._fit import Fit
from taskgrove._judging import validate
from taskgrove.inference._base import NUTS
from taskgrove.reporting._plots import to_uri

Check = dict[str, str]  # its verdict, and its figure
_POLL = 0.1  # seconds between reports of the progress


def _check(fit: Fit, sampler: NUTS) -> Check | str:
    """Run in the second process, and return the check or else why there is none."""
    tell("Compiling the sampler", 0, None)
    try:
        with collected_warnings():
            found = validate(fit, method=sampler, progress=tell)  # type: ignore[arg-type]
        return {"verdict": found.verdict, "figure": to_uri(found.plot())}
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"The check failed ({type(error).__name__}: {error})."


class Checker:
    """The process lasts from one check to the next, so that it compiles a model only once."""

    def __init__(self) -> None:
        self._helper = Helper(False)

    def run(self, fit: Fit, sampler: NUTS, progress: Progress) -> Check:
        """Wait for the check of a fit. An error that `progress` raises ends it at once."""
        if not self._helper.running:
            self.close()
            self._helper = Helper(True)
        helper = self._helper
        try:
            # The wrapper sends along a prior's class, if that was defined in a notebook.
            helper.begin(_check, [(wrap_non_picklable_objects(fit, keep_wrapper=False), sampler)])
            while not helper.wait(_POLL):
                progress(*helper.news or ("Starting the sampler", 0, None))
        except BaseException:
            self.close()
            raise
        found: Any = helper.result(0) or "The check ended early, perhaps for lack of memory."
        if isinstance(found, str):
            raise InputError(found)
        return found

    def close(self) -> None:
        """End the process."""
        self._helper.dismiss()
