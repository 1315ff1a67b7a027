"""The kernels that a job is about to need, so that idle cores can compile them in the meantime.

A list only saves time: what it lacks is compiled when it is called. Other processes work from its
front, and the job's own process from its end, so kernels that share helpers stand together.
"""

import contextlib
import multiprocessing
import sys
import time
import traceback
from functools import partial

from cwfast._kernels.compile import processes, storage

_STUDY = [
    "random.replicates.sum_samples",
    "study.assessment.assess_segments",
    "numeric.interpolant.fit_pieces",
    "numeric.interpolant.piece_points",
    "law.moments.summaries",
    "study.curves.fill_signed_roots",
    "inference.mean_square.statistic_moments",
    "law.inverse.solve_betas",
]
# By the part of cwfast that is running; the first that is wins.
UPCOMING = {
    "cwfast.validation": [
        "random.plans.plan_any_laws",
        "law.score.scores",
        "law.subset_information.subset_informations",
        "inference.legendre.subset_rates",
        "law.tails.log_tails",
        "law.subset_sums.subset_levels",
        "law.biased.biased_magnetizations",
        "inference.shared_law.weigh_nodes",
        "law.correlations.subset_moments",
        "inference.legendre.weight_rates",
        "law.short.short_sums",
        "law.magnitudes.magnitude_summaries",
        "law.moments.moments",
        "inference.totals.group_totals",
    ],
    "cwfast.studies": _STUDY,
    "cwfast.estimation": [
        "law.tails.log_tails",
        "law.tails.log_pmfs",
        "law.magnitudes.magnitude_summaries",
        "law.inverse.solve_betas",
    ],
}
_MOST_PROCESSES = 3
_CLAIM_SECONDS = 120  # after which a claim is taken to be that of a killed process


def upcoming() -> list[str]:
    """Return the kernels of the job that some thread is in."""
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    modules = {frame.f_globals.get("__name__") for stack in stacks for frame, _ in stack}
    for part, names in UPCOMING.items():
        if any(str(module).startswith(part) for module in modules):
            return [f"cwfast._kernels.{name}" for name in names]
    return []


def start(names: list[str]) -> processes.Crew | None:
    """Start processes, unless this is a pool's worker or some other user of the cache has."""
    size = 0 if multiprocessing.parent_process() else min(processes.room(), _MOST_PROCESSES)
    if not (size and names):
        return None
    claim = storage.folder() / f"compiling-{storage.tag()}"
    with contextlib.suppress(OSError):
        if claim.exists() and time.time() - claim.stat().st_mtime > _CLAIM_SECONDS:
            claim.unlink()
        claim.touch(exist_ok=False)
        return processes.Crew(names, size, on_stop=partial(claim.unlink, missing_ok=True))
    return None
