"""What a study found."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cwfast._kernels.compile import Floats
from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.data.sample import Sample
from cwfast.studies.batch import Batch
from cwfast.studies.cells import AXES
from cwfast.studies.checkpoint import Checkpoint
from cwfast.studies.collection import Collection, RowTallies
from cwfast.studies.design import Design
from cwfast.studies.drawing import CellDraws
from cwfast.studies.fingerprints import Fingerprint, compute_fingerprint
from cwfast.studies.schedule import first_batch

if TYPE_CHECKING:
    import pandas as pd

    from cwfast._support.report import Report

_NOT_SUMMARISED = (
    "replicates",
    "limit",
    "rmse",
    "skewness",
    "kurtosis",
    "q05",
    "q25",
    "q75",
    "q95",
)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StudyResult(Record):
    """The result of `cwfast.study`. Its rows are the cells in turn, each with every method.

    Attributes
    ----------
    estimates : numpy.ndarray or None
        With ``keep=True``, every estimate, of shape (rows, replicates).
    """

    estimates: Floats | None
    _tallies: RowTallies
    _collection: Collection = dataclasses.field(compare=False)
    _fingerprint: Fingerprint | None = dataclasses.field(compare=False)

    @classmethod
    def _of(cls, collection: Collection, fingerprint: Fingerprint | None = None) -> "StudyResult":
        estimates = collection.estimates if collection.design.settings.keep else None
        return cls(estimates, collection.totals(), collection, fingerprint)

    @property
    def _design(self) -> Design:
        return self._collection.design

    @property
    def progress(self) -> float:
        """The share of the replicates that are finished: 1, except for a loaded checkpoint."""
        return float(self._tallies.replicates.mean() / self._design.settings.replicates)

    @property
    def _unfinished(self) -> str:
        design = self._design
        done = sum(self._tallies.replicates[design.first_rows[:-1]].tolist())
        total = len(design.cells) * design.settings.replicates
        return (
            ""
            if done == total
            else f"The study is unfinished: it has {done:,} of its {total:,} replicates "
            f"({100 * done // total}%)."
        )

    def summary(self) -> "Report":
        """Return the main columns of `to_frame`, as text or HTML."""
        from cwfast._support.report import report

        frame, settings = self.to_frame(), self._design.settings
        given = list(frame.columns[: frame.columns.get_loc("method")])
        figured = frame.drop(columns=given).dropna(axis=1, how="all")
        if "target" in figured and figured["target"].equals(frame.get("beta")):
            del figured["target"]
        shown = [
            name for name in figured if name not in _NOT_SUMMARISED and not name.endswith("_se")
        ]
        exact = {name: frame[name].map(checks.show) for name in AXES if name in given}
        extent = self._unfinished or f"{settings.replicates:,} replicates in each row."
        heading = (
            f"{extent} Bias and sd are of the finite estimates; "
            f"coverage is of the {100 * settings.level:g}% {settings.kind} interval."
        )
        return report([heading, frame[given + shown].assign(**exact)], digits=4)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each cell and method, and for each group of a built-in method.

        ``bias``, ``sd``, ``rmse``, ``skewness`` and (excess) ``kurtosis`` are over the finite
        estimates only; ``infinite`` and ``undefined`` are the shares of the others. With
        ``keep=True``, the ``median`` and the quantiles ``q05`` to ``q95`` include infinite ones.
        ``coverage`` and ``rejection`` are over all replicates: one without an interval neither
        covers nor rejects. Errors and coverage are against ``target``: a function's own, or else
        the truth's β for that group, or else the cell's ``beta``.
        ``limit`` is what the estimator converges to, and ``theory_sd`` its large-sample ``sd``. A
        column ending in ``_se`` is the Monte Carlo standard error of the one before. Those of
        ``skewness`` and ``kurtosis`` are too small for strongly skewed estimates.
        """
        from cwfast.studies.result_table import table_of

        return table_of(self._design, self._tallies, self.estimates)

    def replay(self, row: int, replicate: int, *, as_batch: bool = False) -> Any:
        """Draw one replicate's ballots again, as a `Sample`; `cwfast.fit` then gives its estimate.

        With ``as_batch`` they are a `Batch` of one for your own function, with the same margins and
        votes as before. Its ``rng`` is not the same, since that was the whole batch's.
        """
        design = self._design
        row = checks.count(row, "row", 0, design.first_rows[-1] - 1)
        first = checks.count(replicate, "replicate", 0, design.settings.replicates - 1)
        stream = int(design.first_rows.searchsorted(row, "right")) - 1
        cell, model = design.cells[stream], design.model(stream)
        batch = Batch(
            cell,
            CellDraws(model, cell.ballots, design.settings.key_words, stream),
            range(first, first + 1),
        )
        if as_batch:
            return batch
        return Sample.from_margins(batch.margins[0], model.population, observed=model.observed)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the study to a new folder, or to its own, for `cwfast.load_study`.

        The folder is also a checkpoint, from which the study can be run on to more replicates.
        """
        design = self._design
        fingerprint = self._fingerprint or compute_fingerprint(design)
        store = Checkpoint.start_or_join(Path(folder), design, fingerprint)
        if not store.match(design, fingerprint, is_seeded=True).has_targets_of(design):
            raise ValueError(f"{store.name} belongs to a different study, with other targets")
        witnessed = store.witnessed(design)
        for block, outcome in self._collection:
            if (batch := first_batch(design, block)) in witnessed:
                store.require_alike(batch, witnessed[batch], outcome)
        store.ask_for(design.settings.replicates)
        for block, outcome in self._collection:
            store.save(block, outcome)
