"""Whether the two chains of `em`'s tree sampler agree."""

import numpy as np

from taskgrove._core import listing, quoted
from taskgrove._state.record import Record
from taskgrove.inference._base import EM
from taskgrove.inference._tree_search import default_sweeps, samples_trees
from taskgrove.models._trees import co_occurrence

_SHARE_GAP = 0.3  # between the chains' mean shares
_MOST_TASKS = 400  # whose pairs are compared
_SURE = 0.85  # that two tasks are alike, or that they are not
_DISPUTED_SHARE = 0.1  # of the pairs that a chain is sure are alike


def _disputes(record: Record) -> list[str]:
    found = []
    shares = record.posterior.tree_shares
    if shares is not None and np.ptp(shares.mean(1)) > _SHARE_GAP:
        first, second = shares.mean(1)
        found.append(f"the tree's share ({first:.0%} against {second:.0%})")
    labels = record.partitions[:: -(-len(record.schema.tasks) // _MOST_TASKS)]
    alike = np.stack([co_occurrence(half) for half in np.split(labels, 2, axis=1)])
    sure = np.triu(alike.max(0) >= _SURE, 1)
    if (sure & (alike.min(0) <= 1 - _SURE)).sum() > _DISPUTED_SHARE * max(sure.sum(), 10):
        found.append("which tasks are alike")
    return found


def sampler_warnings(record: Record) -> list[str]:
    method = record.method
    if not (record.posterior.learned and samples_trees(record.model, method)):
        return []
    disputes = _disputes(record)
    if not disputes:
        return []
    assert isinstance(method, EM)
    schema = record.schema
    sweeps = 4 * (method.sweeps or default_sweeps(len(schema.tasks), len(schema.varying_names)))
    return [
        f"The tree sampler's two chains disagree on {' and on '.join(disputes)}, so the groups may "
        f"change with the seed. Run them for longer, with method=taskgrove.inference.EM(sweeps="
        f"{sweeps}) (on the command line, --sweeps {sweeps})."
    ]


def on_missing_fixed_effects(record: Record) -> list[str]:
    """Warn where a formula holds the mean of a varying weight at zero, and the tasks do not."""
    layout = record.layout
    if layout.task_bars is None:
        return []
    weights = record.mean_weights
    varying = weights[:, layout.varying_places(weights.shape[1])]
    if not layout.task_bars.mean_strays(varying):
        return []
    coding = record.schema.coding
    lacking = [name for name in coding.varying if name not in coding.fixed.features]
    if coding.holder is not None and not coding.fixed.has_constant:
        lacking.insert(0, "intercept")
    kept_star = " No tree was learned, since it would stand in for that mean."
    return [
        f"The formula has no fixed effect of {listing(lacking)}, which holds its mean over "
        f"{quoted(record.schema.task_column)} at zero. The rows clearly say otherwise, so its sd "
        "is too large, and the other effects may be off. Add it to the fixed part."
        + kept_star
        * record.posterior.adjustments.kept_star
    ]


def on_kept_star(record: Record) -> list[str]:
    if not record.posterior.adjustments.kept_star or on_missing_fixed_effects(record):
        return []
    return [
        "Each task has too few rows to say which others it is like, so all were drawn towards one "
        "mean, as under 'yu', and no tree was learned."
    ]
