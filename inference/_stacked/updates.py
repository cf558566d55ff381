"""A row's R × R site, from its cavity N(m, V) and the expansion (g, C) of its tilted log mass.

EP's site is P = (I − C V)⁻¹ C and h = g + P (m + V g), which gives the tilted mean and covariance.
Where the likelihood is not log-concave, P may be indefinite. Messages need it not to be, and to cut
off its negative part would overstate what the rows say. So it is replaced by a positive matrix of
the same expectation, and h still gives the tilted mean.

- Whether a row is zero is one Bernoulli factor, of chance Z₀. Its curvature is replaced by Fisher's
  information g₀ g₀' Z₀ / (1 − Z₀), which keeps the corners that tie the zeros to the mean.
- A diagonal entry below zero is raised, and like rows' are lowered so that their sum stays.
- Corners are then shrunk until the matrix is positive semidefinite.
"""

import numpy as np

from taskgrove._core import Float
from taskgrove.datasets._joint import JointExpansion, JointFamily, JointForecast, outer, times
from taskgrove.inference._gaussian import Site

Matrices = Float[np.ndarray, "N R R"]

_LONGEST_PULL = 4.0  # in a dispersion's predictor, to the peak of one row's site
_ALIKE = 0.5  # the distance in a predictor within which rows make up for each other
_PRIOR_ROWS = 20  # that the whole table counts for, among such rows
_LEAST_SHARE = 0.1  # of their precision, that rows keep


def solved(matrices: Matrices, sides: Float[np.ndarray, "N R M"]) -> Float[np.ndarray, "N R M"]:
    """Solve each row's system. For two predictors, Cramer's rule is several times as quick."""
    if matrices.shape[1] != 2:
        return np.linalg.solve(matrices, sides)
    (a, b), (c, d) = matrices.transpose(1, 2, 0)
    first, second = sides.transpose(1, 2, 0)
    found = np.array([d * first - b * second, a * second - c * first]) / (a * d - b * c)
    return found.transpose(2, 0, 1)


def _symmetric(matrices: Matrices) -> Matrices:
    return (matrices + matrices.mT) / 2


def cavity_of(sites: Site, posterior: JointForecast) -> JointForecast:
    """Divide each row's posterior by its site: V ← (I − V P)⁻¹ V, and m ← (I − V P)⁻¹ (m − V h)."""
    means, covariance = posterior
    sides = np.concatenate([covariance, (means - times(covariance, sites.shift))[..., None]], 2)
    found = solved(np.eye(means.shape[1]) - covariance @ sites.precision, sides)
    return JointForecast(found[..., -1], _symmetric(found[..., :-1]))


def log_site_mass(sites: Site, cavity: JointForecast) -> Float[np.ndarray, " N"]:
    """Return log ∫ exp(h·f − f·P f / 2) N(f; m, V) df for each row."""
    means, covariance = cavity
    widening = np.eye(means.shape[1]) + sites.precision @ covariance
    rest = sites.shift - times(sites.precision, means)
    quadratic = times(covariance, rest) * solved(widening, rest[..., None])[..., 0]
    return (((sites.shift + rest) * means + quadratic).sum(1) - np.linalg.slogdet(widening)[1]) / 2


def _precision(curvature: Matrices, cavity: JointForecast) -> Matrices:
    remainder = np.eye(curvature.shape[1]) - curvature @ cavity.covariance
    return _symmetric(solved(remainder, curvature))


def expanded(
    family: JointFamily, y: np.ndarray, cavity: JointForecast
) -> tuple[Float[np.ndarray, " N"], Float[np.ndarray, "N R"], Matrices]:
    """Return each row's log Z, its g, and its P with Fisher's information for whether y is zero."""
    value, slope, curvature = family.joint_tilted(y, cavity)
    precision = _precision(curvature, cavity)
    of_zero: JointExpansion | None = family.of_any_zero(cavity)
    if of_zero is None:
        return value, slope, precision
    of_other = of_zero.complement()
    information = np.exp(of_zero.value - of_other.value)[:, None, None] * outer(of_zero.slope)
    beyond = np.where(
        (y == 0)[:, None, None], 0, precision - _precision(of_other.curvature, cavity)
    )
    return value, slope, beyond + _precision(information, cavity)


def _shares_to_keep(
    exact: np.ndarray, raised: np.ndarray, f: np.ndarray, weights: np.ndarray
) -> Float[np.ndarray, " N"]:
    """Return Σ exact / Σ raised over the rows whose f is near each one's, by linear binning."""
    position = np.clip(f, -30, 30) / _ALIKE
    low = np.floor(position)
    share = position - low
    low = (low - low.min()).astype(int)

    def near(values: np.ndarray) -> np.ndarray:
        values = weights * values
        sums = np.bincount(low, values * (1 - share), low.max() + 2)
        sums += np.bincount(low + 1, values * share)
        return sums[low] * (1 - share) + sums[low + 1] * share

    overall = np.clip(weights @ exact / max(weights @ raised, 1e-300), _LEAST_SHARE, 1)
    rows = near(np.ones(len(f)))
    own = np.clip(near(exact) / np.maximum(near(raised), 1e-300), _LEAST_SHARE, 1)
    return (rows * own + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)


def _positive(
    family: JointFamily, precision: Matrices, slope: np.ndarray, f: np.ndarray, weights: np.ndarray
) -> Matrices:
    """Raise the diagonals, keeping their sums, and shrink the corners to fit them."""
    size = slope.shape[1]
    exact = precision.diagonal(0, 1, 2)
    diagonal = np.maximum(exact, 0)
    for place in range(size):
        if place == family.unbounded_place:
            least = np.minimum(slope[:, place] ** 2, np.abs(slope[:, place])) / _LONGEST_PULL
            diagonal[:, place] = np.maximum(diagonal[:, place], least)
        if (diagonal[:, place] > exact[:, place]).any():
            columns = exact[:, place], diagonal[:, place], f[:, place]
            diagonal[:, place] *= _shares_to_keep(*columns, weights)
    sds = outer(np.sqrt(diagonal))
    corners = np.clip(precision * (1 - np.eye(size)), -sds, sds)
    if size > 2:
        least = np.linalg.eigvalsh(corners / np.maximum(sds, 1e-300))[:, 0]
        corners /= np.maximum(-least, 1)[:, None, None]
    return corners + diagonal[..., None] * np.eye(size)


def sites_for(
    family: JointFamily,
    slope: Float[np.ndarray, "N R"],
    precision: Matrices,
    cavity: JointForecast,
    weights: Float[np.ndarray, " N"],
) -> Site:
    """Return the sites that the rows ask for, given what `expanded` found at their cavities."""
    if not family.is_log_concave:
        precision = _positive(family, precision, slope, cavity.means, weights)
    tilted_means = cavity.means + times(cavity.covariance, slope)
    return Site(precision, slope + times(precision, tilted_means))
