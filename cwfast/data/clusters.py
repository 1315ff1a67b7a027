"""Clusters: sets of ballots, such as a sitting day's, that may be correlated."""

import numpy as np
from numpy.typing import ArrayLike

from cwfast._kernels.compile import Ints
from cwfast.data.arrow import convert_arrow
from cwfast.data.labels import by_ballot
from cwfast.data.sample import Sample


def number_clusters(sample: Sample, cluster: ArrayLike | None) -> Ints | None:
    """Number each ballot's cluster, by the labels that are given or else by the sample's own."""
    labels = (
        sample.clusters
        if cluster is None
        else by_ballot(convert_arrow(cluster), "cluster", sample.ballot_labels)
    )
    if labels is None:
        return None
    import pandas as pd

    if np.shape(labels) != (sample.ballots,):
        raise ValueError(
            f"cluster must label each of the {sample.ballots} ballots, got shape {np.shape(labels)}"
        )
    numbers, _ = pd.factorize(np.asarray(labels))
    if isinstance(labels, np.ma.MaskedArray):
        numbers[np.ma.getmaskarray(labels)] = -1
    if numbers.min() < 0:
        raise ValueError(f"cluster has no label for ballot {numbers.argmin()}")
    return numbers
