"""What a stored study records to notice that its truth or NumPy would now give other draws."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cwfast.models.interface import JointLaw, Model
from cwfast.studies.design import Design

_RELATIVE_TOLERANCE = 1e-10  # between processors
_PROBE_SIZE = 2000  # enough to reach the rejection branches of NumPy's samplers
_TRIALS = np.resize([20, 2**20], _PROBE_SIZE)  # NumPy inverts the first, and rejects for the second

# Every `numpy.random.Generator` method that a study's draws use, called in each way that they do.
GENERATOR_PROBES: dict[str, Callable[[np.random.Generator], list[Any]]] = {
    "binomial": lambda rng: [rng.binomial(_TRIALS, 0.3)],
    "choice": lambda rng: [
        rng.choice(3, _PROBE_SIZE, p=[0.2, 0.3, 0.5]),
        rng.choice([-1.0, 1.0], _PROBE_SIZE),
        rng.choice(2**21, _PROBE_SIZE, replace=False, shuffle=False),
    ],
    "exponential": lambda rng: [rng.exponential(size=_PROBE_SIZE)],
    "integers": lambda rng: [
        rng.integers(2**64, size=2, dtype=np.uint64),
        rng.integers(2, size=_PROBE_SIZE, dtype=np.int8),
    ],
    "multinomial": lambda rng: [rng.multinomial(_TRIALS[:100], [0.2, 0.3, 0.5])],
    "permutation": lambda rng: [rng.permutation(_PROBE_SIZE)],
    "permuted": lambda rng: [rng.permuted(np.arange(float(_PROBE_SIZE)).reshape(4, -1), axis=1)],
    "random": lambda rng: [rng.random(_PROBE_SIZE)],
    "standard_normal": lambda rng: [rng.standard_normal(_PROBE_SIZE)],
    "uniform": lambda rng: [rng.uniform(-0.5, 0.5, _PROBE_SIZE)],
}


class Fingerprint(NamedTuple):
    """``truth`` and ``covariance`` have a list for each cell, or are None if none is known."""

    truth: list[list[float]] | None
    covariance: list[list[float]] | None
    numpy_streams: str


def compute_numpy_digest() -> str:
    """Hash the outputs of `GENERATOR_PROBES`, which NumPy may change in any release."""
    rng = np.random.Generator(np.random.SFC64(np.random.SeedSequence(1, spawn_key=(2, 3))))
    digest = hashlib.sha256()
    for probe in GENERATOR_PROBES.values():
        for values in probe(rng):
            # Single precision hides differences in rounding between processors.
            digest.update(values.astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def _summarize_margins(model: Model) -> list[float]:
    """Return each group's sizes and moments, and the log probability of one seeded draw."""
    mean, square, fourth = (model.moment(order) for order in (1, 2, 4))
    # The mean is measured from one spread below it, since rounding leaves 0 only nearly 0.
    values = model.population, model.observed, mean + 2 * np.sqrt(square), square, fourth
    margins = model.sample_margins(1, rng=0)[0]
    return [*np.ravel(values).tolist(), *np.ravel(model.logpmf(margins) - 1).tolist()]


def _summarize_covariance(model: Model) -> list[float]:
    """Return C v + 2 Σv, with C the covariance scaled by √(E S²) and v a fixed positive vector.

    That is one number for each group. The addend keeps it away from 0 for a relative comparison.
    """
    if not isinstance(model, JointLaw):
        return []
    scale = np.sqrt(np.maximum(model.moment(2), 1.0))
    weights = np.log(np.arange(2, scale.size + 2))
    return (model.cov() @ (weights / scale) / scale + 2 * weights.sum()).tolist()


def compute_fingerprint(design: Design) -> Fingerprint:
    if design.truths is None:
        return Fingerprint(None, None, compute_numpy_digest())
    return Fingerprint(
        [_summarize_margins(model) for model in design.truths],
        [_summarize_covariance(model) for model in design.truths],
        compute_numpy_digest(),
    )


def find_changed_cell(stored: Fingerprint, current: Fingerprint) -> int | None:
    """Return the index of a cell whose truth differs, in the parts that both fingerprints have."""
    for parts in ((stored.truth, current.truth), (stored.covariance, current.covariance)):
        for index, (old, new) in enumerate(zip(parts[0] or (), parts[1] or (), strict=False)):
            if len(old) != len(new) or not np.allclose(old, new, _RELATIVE_TOLERANCE, atol=0):
                return index
    return None


def uses_numpy_streams(design: Design) -> bool:
    """Tell whether the result may depend on NumPy's samplers, and not only on cwfast's streams."""
    settings = design.settings
    needs_signs = any("field" in method.parameters for method in settings.looked_up.values())
    return design.has_truth or needs_signs or None in settings.built_in
