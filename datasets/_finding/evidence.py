"""The evidence for some columns B whose coefficients have the prior N(0, v S²), for a diagonal S.

With H = S B'C⁻¹B S and r = S B'C⁻¹z, the log Bayes factor is the most, over v, of

    (v r' (I + v H)⁻¹ r − log det(I + v H)) / 2.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from taskgrove._core import Float, bare_kernel, for_kernels

_SQUARES = np.logspace(-7, 2, 37)  # the mean squares of a term that are tried


class Information(NamedTuple):
    """What the rows say of some columns' coefficients, with all else integrated out.

    For the working response z and its marginal covariance C, these are B'C⁻¹B and B'C⁻¹z. Where
    each task has its own coefficients, they have a first axis of tasks.
    """

    precision: Float[np.ndarray, "*K M M"]
    score: Float[np.ndarray, "*K M"]
    # The scores' variance over what the model expects, where the columns are large. It is at
    # least 1, and discounts the evidence of rows that scatter more there.
    excess: float
    # If the noise was moved, what the log marginal likelihood without these columns gains by that.
    gain: float = 0.0

    def of(self, loadings: Float[np.ndarray, "M W"]) -> "Information":
        """Return that of some mixtures of the columns."""
        return self._replace(
            precision=loadings.T @ self.precision @ loadings, score=self.score @ loadings
        )


def log_bayes_factor(
    information: Information, sds: Float[np.ndarray, " W"] | None = None
) -> tuple[float, float]:
    """Return the most evidence for the first W columns, or else for all, and the v that has it."""
    width = information.score.shape[-1]
    sds = np.ones(width) if sds is None else sds
    explained, logs, volumes, pivots = np.zeros((4, len(_SQUARES)))
    volumes += 1
    _add_evidence(
        for_kernels(information.precision).reshape(-1, width, width),
        for_kernels(information.score).reshape(-1, width),
        for_kernels(sds),
        _SQUARES / information.excess,
        np.empty((len(sds) + 2, len(sds))),
        pivots,
        explained,
        volumes,
        logs,
    )
    found = explained / information.excess - logs - np.log(volumes)
    best = found.argmax()
    return information.gain + float(found[best]) / 2, float(_SQUARES[best])


def evidence_of(informations: Sequence[Information]) -> float:
    """Return the log Bayes factor, where the model takes its best noise with and without them."""
    return max(log_bayes_factor(x)[0] for x in informations) - max(x.gain for x in informations)


@bare_kernel
def _add_evidence(
    precisions: np.ndarray,
    scores: np.ndarray,
    sds: np.ndarray,
    variances: np.ndarray,
    room: np.ndarray,
    pivots: np.ndarray,
    explained: np.ndarray,
    volumes: np.ndarray,
    logs: np.ndarray,
) -> None:
    """For each v, add up the tasks' v r' (I + v H)⁻¹ r, and their log det(I + v H).

    Householder's reflections turn r to the last axis, and make H tridiagonal. The determinant is
    then the product of a recurrence's pivots, and the quadratic form is v |r|² over the last one.
    That product is kept in `volumes`, and moved into `logs` before it overflows.
    """
    size = len(sds)
    spare = size + 1  # the row of `room` below H and r
    for task in range(len(scores)):
        for i in range(size):
            room[size, i] = sds[i] * scores[task, i]
            for j in range(size):
                room[i, j] = sds[i] * sds[j] * precisions[task, i, j]

        # Row n is reflected onto its entry n − 1, whose square is then kept there.
        for step in range(size):
            n = size - step
            square = 0.0
            for j in range(n):
                square += room[n, j] * room[n, j]
            if n > 1 and square > 1e-200:
                norm = np.sqrt(square) if room[n, n - 1] > 0 else -np.sqrt(square)
                room[n, n - 1] += norm
                scale = 1 / (norm * room[n, n - 1])
                along = 0.0
                for i in range(n):
                    product = 0.0
                    for j in range(n):
                        product += room[i, j] * room[n, j]
                    room[spare, i] = scale * product
                    along += scale * product * room[n, i]
                for i in range(n):
                    room[spare, i] -= scale * along / 2 * room[n, i]
                for i in range(n):
                    first, second = room[n, i], room[spare, i]
                    for j in range(n):
                        room[i, j] -= first * room[spare, j] + second * room[n, j]
            room[n, n - 1] = square

        for i in range(size):
            for g in range(len(variances)):
                v = variances[g]
                taken = v * v * room[i, i - 1] / pivots[g] if i else 0.0
                added = v * room[i, i] - taken
                pivots[g] = 1.0 if added < 0 else 1 + added  # H is indefinite only by rounding
                volumes[g] *= pivots[g]
                if volumes[g] > 1e100:
                    logs[g] += np.log(volumes[g])
                    volumes[g] = 1.0
        for g in range(len(variances)):
            explained[g] += variances[g] * room[size, size - 1] / pivots[g]
