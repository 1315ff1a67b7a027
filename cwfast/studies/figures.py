"""From tallies and kept estimates to the figures of a study's table, each with its own error."""

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.study import tallies as tallied

QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
_MEASURED = (
    "target",
    "bias",
    "sd",
    "rmse",
    "skewness",
    "kurtosis",
    *QUANTILES,
    "coverage",
    "rejection",
    "infinite",
    "undefined",
)
# The names that a result's table may have, beside the cells' own.
COLUMNS = {
    "method",
    "group",
    "replicates",
    "limit",
    "theory_sd",
    *_MEASURED,
    *(f"{name}_se" for name in _MEASURED),
}


def _central(counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the number of finite values, their mean, and their central moments by order.

    The moments are in units of 2^EXPONENT.
    """
    finite = np.where(counts[tallied.FINITE] > 0, counts[tallied.FINITE], np.nan)
    m = np.ones((tallied.ORDER + 1, finite.size))
    m[1:] = counts[tallied.POWERS : tallied.POWERS + tallied.ORDER] / finite
    shift = m[1].copy()
    for start in range(1, len(m)):  # move the origin to the mean, as in Pascal's triangle
        m[start:] -= shift * m[start - 1 : -1]
    m[2] = np.maximum(m[2], 0.0)
    remainder = counts[tallied.CENTRE_REMAINDER] + shift * np.exp2(counts[tallied.EXPONENT])
    return finite, counts[tallied.CENTRE] + remainder, m


def mean_and_error(counts: Floats) -> tuple[Floats, Floats]:
    """Describe a statistic. NaN is left out, and an infinite value makes the mean infinite."""
    finite, mean, m = _central(counts)
    up, down = np.where(counts[[tallied.PLUS, tallied.MINUS]] > 0, np.inf, 0)
    endless = up - down
    error = np.exp2(counts[tallied.EXPONENT]) * np.sqrt(m[2] / (finite - 1))
    return np.where(endless == 0, mean, endless), np.where(endless == 0, error, np.nan)


def moments(counts: Floats) -> dict[str, Floats]:
    """Describe the finite errors. Each standard error is the delta method's."""
    finite, bias, m = _central(counts)
    unit = np.exp2(counts[tallied.EXPONENT])
    scaled_sd = np.sqrt(m[2] * finite / (finite - 1))
    sd = unit * scaled_sd
    rmse = np.hypot(unit * np.sqrt(m[2]), bias)
    square_variance = np.maximum(m[4] - m[2] ** 2, 0.0)
    # Var(error²)/(unit·rmse)², from ratios that cannot overflow.
    unit_ratio, bias_ratio = unit / rmse, bias / rmse
    mse_variance = square_variance * unit_ratio**2
    mse_variance += 4 * bias_ratio * (m[3] * unit_ratio + bias_ratio * m[2])
    z3, z4, z5, z6, _, z8 = (m[k] / m[2] ** (k / 2) for k in range(3, 9))
    of_skewness = z6 - 6 * z4 + 9 + z3**2 * (9 * z4 + 35) / 4 - 3 * z3 * z5
    of_kurtosis = z8 - 4 * z4 * z6 + 4 * z4**3 - z4**2 + 16 * z3**2 * (z4 + 1) - 8 * z3 * z5
    # Format 1 has four powers, and took them as normal.
    is_known = ~np.isnan(counts[tallied.POWERS + 4])
    return {
        "bias": bias,
        "bias_se": sd / np.sqrt(finite),
        "sd": sd,
        "sd_se": unit * np.sqrt(square_variance / finite) / (2 * scaled_sd),
        "rmse": rmse,
        "rmse_se": unit * np.sqrt(np.maximum(mse_variance, 0) / finite) / 2,
        "skewness": z3,
        "skewness_se": np.sqrt(np.where(is_known, np.maximum(of_skewness, 0), 6) / finite),
        "kurtosis": z4 - 3,
        "kurtosis_se": np.sqrt(np.where(is_known, np.maximum(of_kurtosis, 0), 24) / finite),
    }


def share(name: str, hits: Floats, total: Floats) -> dict[str, Floats]:
    return {name: hits / total, f"{name}_se": np.sqrt(hits * (total - hits) / total**3)}


def quantiles(estimates: Floats) -> dict[str, Floats]:
    """Describe each row's estimates that are not NaN, the infinite ones included."""
    ordered, count = np.sort(estimates, axis=1), np.count_nonzero(~np.isnan(estimates), axis=1)

    def at(q: Floats | float) -> Floats:
        place, rows = np.clip(q, 0, 1) * np.maximum(count - 1, 0), np.arange(len(ordered))
        low, high = (
            ordered[rows, index.astype(np.int64)] for index in (np.floor(place), np.ceil(place))
        )
        return np.where(
            np.isinf(low), low, np.where(low == high, low, low + place % 1 * (high - low))
        )

    figures: dict[str, Floats] = {}
    # The error is a quarter of a 95% interval of order statistics.
    for name, q in QUANTILES.items():
        reach = 2 * np.sqrt(q * (1 - q) / np.maximum(count, 1))
        figures |= {name: at(q), f"{name}_se": (at(q + reach) - at(q - reach)) / 4}
    return figures
