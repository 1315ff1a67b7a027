"""`fit`: apply a method to every group of a sample."""

from numpy.typing import ArrayLike

from cwfast._support import blocks
from cwfast.data.clusters import number_clusters
from cwfast.data.labels import by_label
from cwfast.data.sample import Sample
from cwfast.estimation.ballots import Ballots, require_sample
from cwfast.estimation.fit_result import Fit
from cwfast.estimation.inference import Solution
from cwfast.estimation.methods import look_up, with_field
from cwfast.estimation.methods.base import DEFAULT_BANDS, Bands


def fit(
    sample: Sample,
    *,
    method: str = "mle",
    field: str = "zero",
    bands: Bands = DEFAULT_BANDS,
    alpha: ArrayLike | None = None,
    constants: tuple[float, float] | None = None,
    cluster: ArrayLike | None = None,
    workers: int | None = None,
) -> Fit:
    """Estimate the coupling β of each group, and its field if asked to.

    Parameters
    ----------
    sample : Sample
        The ballots.
    method : {"mle", "moment", "pair", "asymptotic"}, optional
        Exact maximum likelihood; the exact match of the mean squared margin; or the papers' γ̂ and
        ζ̂, which invert large-N forms, need one K and N per group, and are undefined near β = 1.
    field : {"zero", "constant", "random"}, optional
        "constant" also estimates the bias h towards yes, by maximum likelihood. The result's
        ``method`` is then "field". "random" draws h afresh for each ballot, as in `RandomField`,
        and estimates its mean and its spread.
    bands : (float, float), optional
        The ends (b1, b2) of the critical band.
    alpha : array_like, optional
        The share of the votes that "asymptotic" takes to be seen; by default K/N.
    constants : (float, float), optional
        The papers' error constants (C_high, C_low) for "pair" or (D_high, D_low) for
        "asymptotic". By default the bands of T are the exact images of those of β.
    cluster : array_like, optional
        A label for each ballot, such as its sitting day. Ballots with one label may be correlated.
    workers : int, optional
        The number of threads; by default all usable cores.

    Returns
    -------
    Fit
        A group that cannot be estimated has NaN, and its reason in ``note``.

    Examples
    --------
    >>> margins = cw.CurieWeiss(1.2, 501).sample_margins(200, rng=1)
    >>> result = cw.fit(cw.Sample.from_margins(margins, 501))
    >>> low, high = result.conf_int()
    >>> bool(low < 1.2 < high)
    True
    """
    require_sample(sample)
    blocks.check_workers(workers)
    alpha = by_label(alpha, "alpha", sample.groups)
    chosen = look_up(with_field(method, field), bands=bands, alpha=alpha, constants=constants)
    clusters = number_clusters(sample, cluster)
    return Fit._of(Solution(Ballots.of(sample, workers), chosen, clusters, shown=True))
