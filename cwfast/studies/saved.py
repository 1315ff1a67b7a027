"""`load_study`."""

import os
import warnings
from pathlib import Path

from cwfast.studies.checkpoint import Checkpoint
from cwfast.studies.collection import Collection
from cwfast.studies.design import Truth, check_design
from cwfast.studies.fingerprints import compute_fingerprint
from cwfast.studies.study_result import StudyResult


def load_study(folder: str | os.PathLike[str], *, truth: Truth | None = None) -> StudyResult:
    """Open a saved study or a checkpoint, without running anything.

    An unfinished one gives the replicates that it has, with a warning that says how far it got.

    Parameters
    ----------
    folder : path
    truth : callable, optional
        The study's own, which only `StudyResult.replay` needs.
    """
    store = Checkpoint(Path(folder))
    design = store.stored_design()
    if truth is not None:
        design = check_design(design.cells, design.settings, truth)
        design = store.match(design, compute_fingerprint(design), is_seeded=True)
    collection = Collection(design)
    for block, outcome in store.finished(design.settings.replicates, to_add_to=False):
        collection.add(block, outcome)
    result = StudyResult._of(collection, store.fingerprint)
    if result._unfinished:
        warnings.warn(f"{store.name}: {result._unfinished}", stacklevel=2)
    return result
