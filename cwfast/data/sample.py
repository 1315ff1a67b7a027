"""Ballots, reduced to what the model needs of them."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cwfast._kernels.compile import Floats, Ints
from cwfast._kernels.inference import totals as sums
from cwfast._kernels.numeric.conversion import convert_to_integers
from cwfast._support import checks
from cwfast._support.records import Record
from cwfast.data import vote_matrix
from cwfast.data.arrow import convert_arrow
from cwfast.data.coding import Codes
from cwfast.data.labels import Labels as Labels
from cwfast.data.labels import by_ballot, entries, is_labelled, places
from cwfast.data.labels import by_label as by_label

if TYPE_CHECKING:
    import pandas as pd

Population = ArrayLike | Mapping[Any, int] | Literal["voters"]

ALL_MEMBERS = "N is the number of members; absent members are unseen votes"
ONLY_VOTERS = "N is the number who voted on each ballot; absent members are left out"
ATTENDANCE = (
    "N is the number with a row on each ballot. Where absentees have no row, N is attendance and "
    "not membership"
)
GIVEN = "N as given; those without a vote are unseen"
COUNTS = "counts of yes and no"
_SELECTED = "This is a selection. What was dropped or added up is counted for the whole sample."


class Rows(NamedTuple):
    """Each is (ballots, groups). The last two have one row where they do not vary by ballot."""

    margins: Ints
    observed: Ints
    population: Ints


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sample(Record):
    """The margin of each group on each ballot, with how many votes were seen out of how many.

    Build one with `from_votes`, `from_margins`, `from_counts` or `cwfast.read_votes`.

    Attributes
    ----------
    margins, observed, population : numpy.ndarray
        Read-only, of shape (ballots,), or (ballots, groups) if there are groups. A ballot on which
        a group cast no vote has ``observed`` 0. The margins are float64, and the others int64.
    groups : tuple or None
        The groups' labels.
    ballot_labels : pandas.Index
        The ballots' labels, or else their numbers from 0.
    coding, population_rule : str
        What was assumed about the entries and about N.
    dropped : tuple of str
        What was left out on the way here.
    notes : tuple of str
        Sentences on what else was done to the rows, which a summary prints.
    clusters : numpy.ndarray or None
        A label for each ballot, which `cwfast.fit` takes as its ``cluster`` by default.
    """

    _rows: Rows
    groups: Labels | None
    coding: str
    population_rule: str
    dropped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    clusters: NDArray[Any] | None = None
    _labels: NDArray[Any] | None = None  # of the ballots; an array, so that pandas is not needed
    _label_names: Labels = (None,)

    def __post_init__(self) -> None:
        for array in (*self._rows, self.clusters, self._labels):
            if array is not None:
                array.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "margins"}  # a cache

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # unpickled arrays are writeable

    def __repr__(self) -> str:
        groups = "" if self.groups is None else f", groups={len(self.groups)}"
        least, most = self._rows.population.min(), self._rows.population.max()
        size = least if least == most else f"{least} to {most}"
        return f"Sample(ballots={self.ballots}{groups}, population={size})"

    def _public(self, rows: NDArray[Any]) -> NDArray[Any]:
        full = np.broadcast_to(rows, self._rows.margins.shape)
        return full[:, 0] if self.groups is None else full

    @cached_property
    def margins(self) -> Floats:
        """The yes votes less the no votes."""
        return self._public(self._rows.margins.astype(np.float64))

    @property
    def observed(self) -> NDArray[Any]:
        """The number K of yes and no votes."""
        return self._public(self._rows.observed)

    @property
    def population(self) -> NDArray[Any]:
        """The number N of voters, seen or not."""
        return self._public(self._rows.population)

    @property
    def ballots(self) -> int:
        """The number of ballots."""
        return len(self._rows.margins)

    @property
    def ballot_labels(self) -> "pd.Index":
        """The ballots' labels, with a level for each column that they were read from."""
        import pandas as pd

        if self._labels is None:
            return pd.RangeIndex(self.ballots)
        if len(self._label_names) > 1:
            return pd.MultiIndex.from_tuples(self._labels, names=self._label_names)
        return pd.Index(self._labels, name=self._label_names[0], copy=True)

    def select(self, ballots: Any = None, *, groups: Sequence[Hashable] | None = None) -> "Sample":
        """Return a sample of some of the ballots, or some of the groups.

        Parameters
        ----------
        ballots : array_like or pandas.Series, optional
            True or False for each ballot, or a list of ballots' labels.
        groups : sequence, optional
            A list of groups' labels.

        Examples
        --------
        >>> sample = cw.Sample.from_margins([3, -1, 5], 9)
        >>> sample.select(sample.ballot_labels > 0).margins
        array([-1.,  5.])
        """
        labels = self.ballot_labels
        rows = np.arange(self.ballots) if ballots is None else _chosen_ballots(ballots, labels)
        columns: Any = slice(None)
        if groups is not None:
            groups = convert_arrow(groups)
            if isinstance(groups, str) or len(set(groups)) < len(groups):
                raise ValueError(f"groups must be a list of different labels, got {groups!r:.80}")
            columns = places(self.groups or (), groups, "the sample", "group")
        margins, observed, population = (
            np.ascontiguousarray((each[rows] if len(each) == self.ballots else each)[:, columns])
            for each in self._rows
        )
        if not margins.size or not observed.any():
            raise ValueError("the selection is empty: no ballot in it has a yes or no vote")
        notes = self.notes
        if self.dropped or notes:
            notes = tuple(dict.fromkeys([*notes, _SELECTED]))
        return dataclasses.replace(
            self,
            _rows=Rows(margins, observed, population),
            groups=self.groups if groups is None else tuple(groups),
            notes=notes,
            clusters=None if self.clusters is None else self.clusters[rows],
            _labels=self._labels if ballots is None else labels[rows].to_numpy(),
        )

    @classmethod
    def from_votes(
        cls,
        votes: ArrayLike,
        *,
        groups: Sequence[Hashable] | NDArray[Any] | None = None,
        population: Population | None = None,
        codes: Codes | None = None,
        workers: int | None = None,
    ) -> "Sample":
        """Count a table with a row for each ballot and a column for each voter.

        Parameters
        ----------
        votes : array_like or pandas.DataFrame
            ±1, 0/1, booleans, or the usual words such as "y" and "n". NaN is an absence.
        groups : sequence, mapping or pandas.Series, optional
            Each voter's group, in order or by the columns' labels. Groups keep the order in which
            they first appear.
        population : int, array_like, mapping or "voters", optional
            N, for all groups, by group, or by ballot and group. By default it is the number of
            columns, and an absent member is a vote not seen. "voters" leaves the absent out of N.
        codes : mapping, optional
            The meaning of other entries, such as ``{2: "no", 9: "absent", 0: "nonmember"}``.
        workers : int, optional
            The number of threads; by default all usable cores.

        Examples
        --------
        >>> sample = cw.Sample.from_votes([[1, 1, -1, 1], [1, np.nan, 1, 1]])
        >>> sample.margins, sample.observed
        (array([2., 3.]), array([4, 3]))
        """
        votes, groups, population = map(convert_arrow, (votes, groups, population))
        table = _as_table(votes, "votes")
        if table.ndim != 2:
            raise ValueError(f"votes must be a table of ballots by voters, got shape {table.shape}")
        columns, labels = _number_groups(groups, table)
        margins, observed, members, coding = vote_matrix.count_votes(table, columns, codes, workers)
        return assemble(margins, observed, members, population, labels, coding, _index(votes))

    @classmethod
    def from_margins(
        cls,
        margins: ArrayLike,
        population: Population,
        *,
        observed: ArrayLike | Mapping[Any, int] | None = None,
        groups: Sequence[Hashable] | None = None,
    ) -> "Sample":
        """Take each ballot's yes votes less its no votes.

        Parameters
        ----------
        margins : array_like or pandas.DataFrame
            Of shape (ballots,) or (ballots, groups). NaN is a ballot without votes.
        population : int, array_like or mapping
            N; it broadcasts against ``margins``, or maps groups to sizes. A Series or DataFrame is
            matched by its labels.
        observed : int, array_like or mapping, optional
            The number of votes K behind each margin; by default all N.
        groups : sequence, optional
            The groups' labels; by default the column names or numbers.

        Examples
        --------
        >>> cw.Sample.from_margins([[3, -10], [5, 40]], [9, 100])
        Sample(ballots=2, groups=2, population=9 to 100)
        """
        margins, population, observed, groups = map(
            convert_arrow, (margins, population, observed, groups)
        )
        rows, missing, labels = _whole_rows(margins, "margins", groups, -checks.MAX_POPULATION)
        index = _index(margins)
        if observed is None:
            seen = _spread(population, "population", rows.shape, labels, index, 1)
        else:
            seen = _spread(observed, "observed", rows.shape, labels, index, 0)
        if missing.any():
            seen = np.ascontiguousarray(np.where(missing, 0, seen))
        if not sums.margins_are_possible(rows, seen):
            possible = (abs(rows) <= seen) & ((rows + seen) % 2 == 0)
            message = "margins has {s}, which is too large or of the wrong parity for {k} votes"
            shown = slice(None) if labels is not None else (slice(None), 0)
            checks.require(possible[shown], message, s=rows[shown], k=seen[shown])
        return assemble(rows, seen, None, population, labels, "margins, yes less no", index)

    @classmethod
    def from_counts(
        cls,
        yes: ArrayLike,
        no: ArrayLike,
        population: Population,
        *,
        groups: Sequence[Hashable] | None = None,
    ) -> "Sample":
        """Take each ballot's numbers of yes and no votes.

        Parameters
        ----------
        yes, no : array_like or pandas.DataFrame
            Of shape (ballots,) or (ballots, groups). NaN in both is a ballot without votes.
            Series and DataFrames are paired by their labels.
        population : int, array_like, mapping or "voters"
            N, as in `from_margins`, or "voters" for yes + no.
        groups : sequence, optional
            The groups' labels; by default the column names or numbers.

        Examples
        --------
        >>> cw.Sample.from_counts([60, 20], [30, 75], "voters").population
        array([90, 95])
        """
        yes, no, population, groups = map(convert_arrow, (yes, no, population, groups))
        ayes, no_ayes, labels = _whole_rows(yes, "yes", groups, 0)
        index, against = _index(yes), _as_table(no, "no")
        if np.shape(yes) != against.shape:
            raise ValueError(f"yes has shape {np.shape(yes)} but no has shape {against.shape}")
        if is_labelled(no):
            against = by_ballot(no, "no", range(len(ayes)) if index is None else index)
        if hasattr(no, "columns"):
            partners = getattr(yes, "columns", labels or ())
            against = against.iloc[:, places(against.columns, partners, "no", "group")]
        if hasattr(yes, "columns") and groups is not None:
            against = np.asarray(against)[:, _name_columns(yes, groups)[1]]
        noes, no_noes, _ = _whole_rows(against, "no", None, 0)
        lopsided = no_ayes != no_noes
        checks.require(~lopsided, "only one of the counts yes and no is given, the other is NaN")
        return assemble(ayes - noes, ayes + noes, None, population, labels, COUNTS, index)


def _as_table(values: ArrayLike, name: str) -> Any:
    """Return a DataFrame as it is, and anything else as an array that is not empty."""
    table: Any = values
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        table = np.where(table.mask, np.nan, table.data.astype(object))
    elif not hasattr(values, "columns"):
        try:
            table = np.asarray(values)
        except ValueError:
            raise ValueError(f"{name} has rows of different lengths") from None
    if not table.size:
        raise ValueError(f"{name} is empty: its shape is {table.shape}")
    return table


def _index(values: Any) -> "pd.Index | None":
    return values.index if hasattr(values, "iloc") else None


def _chosen_ballots(ballots: Any, labels: "pd.Index") -> Ints:
    """Return the places of the ballots that a mask or a list of labels chooses."""
    import pandas as pd

    ballots = convert_arrow(ballots)
    if isinstance(ballots, np.ma.MaskedArray) and ballots.mask.any():
        raise ValueError("ballots has masked entries; fill them, as with ballots.filled(False)")
    if isinstance(ballots, tuple) or not pd.api.types.is_list_like(ballots):
        ballots = [ballots]
    if pd.api.types.infer_dtype(ballots) != "boolean":
        distinct = set(ballots)
        if len(distinct) < len(ballots) == len(labels) and distinct <= {0, 1}:
            raise ValueError(
                "ballots has 0 or 1 for each ballot, and so could be a mask or a list of labels; "
                "pass a mask as booleans, as with ballots == 1, or each label once"
            )
        if unknown := distinct.difference(labels):
            raise ValueError(f"no ballot has the label {checks.show(min(unknown, key=str))}")
        return np.flatnonzero(labels.isin(ballots))
    if pd.isna(np.asarray(ballots, object)).any():
        raise ValueError("ballots has missing entries; it must be True or False for each ballot")
    mask = np.asarray(by_ballot(ballots, "ballots", labels), bool)
    if mask.shape != labels.shape:
        raise ValueError(f"ballots has shape {mask.shape}, for {len(labels)} ballots")
    return np.flatnonzero(mask)


def _number_groups(groups: Any, votes: Any) -> tuple[vote_matrix.Columns, Labels | None]:
    voters = votes.shape[1]
    if groups is None:
        return vote_matrix.Columns(np.array([0, voters]), np.zeros(1, np.int64)), None
    labels = groups
    if is_labelled(groups):
        labels = entries(groups, getattr(votes, "columns", range(voters)), "groups", "voter")
    if np.ndim(labels) == 0 or len(labels) != voters:
        raise ValueError(
            f"groups must name a group for each of the {voters} voters, got {groups!r:.80}"
        )
    numbers: dict[Hashable, int] = {}
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    group = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    for label, number in numbers.items():
        if label is None or (label != label) is not False:
            raise ValueError(f"groups has {label} for voter {np.argmax(group == number)}")
    return vote_matrix.Columns.of_groups(group), tuple(numbers)


def _copy_as_integers(array: NDArray[Any], minimum: int) -> Ints | None:
    """Return an int64 copy, or None if an entry may be missing, fractional or out of range."""
    if array.dtype == np.float64:
        integers = np.empty(array.shape, np.int64)
        is_valid = convert_to_integers(
            array.ravel(), minimum, checks.MAX_POPULATION, integers.ravel()
        )
        return integers if is_valid else None
    # Integer margins are checked later, against their numbers of votes.
    if array.dtype.kind == "i" and (
        minimum < 0 or 0 <= array.min() <= array.max() <= checks.MAX_POPULATION
    ):
        return array.astype(np.int64, order="C")
    return None


def _whole_rows(
    values: ArrayLike, name: str, groups: Sequence[Hashable] | None, least: int
) -> tuple[Ints, NDArray[np.bool_], Labels | None]:
    """Return a copy of shape (ballots, groups), where it was NaN, and the groups' labels."""
    table = _as_table(values, name)
    array, missing = np.asarray(table), np.zeros(table.shape, bool)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{name} must have shape (ballots,) or (ballots, groups), got {array.shape}"
        )
    integers = _copy_as_integers(array, least)
    if integers is None:
        array = checks.numbers(array, name)
        missing = np.isnan(array)
        integers = checks.sizes(np.where(missing, 0, array), name, least).astype(
            np.int64, order="C"
        )
    rows = integers.reshape(len(array), -1)
    missing = missing.reshape(rows.shape)
    if groups is None and array.ndim == 1:
        return rows, missing, None
    labels, order = _name_columns(table if table.ndim == 2 else rows, groups)
    return np.ascontiguousarray(rows[:, order]), missing[:, order], labels


def _name_columns(table: Any, groups: Any) -> tuple[Labels, Any]:
    """Return the groups' labels, and the column of each.

    A list of labels that the columns have puts them in its order. One of new labels renames them.
    """
    numbers = range(table.shape[1])
    columns = tuple(getattr(table, "columns", numbers))
    names = entries(groups, columns, "groups", "column") if is_labelled(groups) else groups
    names = columns if names is None else names
    labels = tuple(names.tolist() if hasattr(names, "tolist") else names)
    if not len(set(labels)) == len(labels) == len(columns):
        raise ValueError(f"groups must be {len(columns)} different labels, got {labels!r:.80}")
    if is_labelled(groups) or columns in (labels, tuple(numbers)) or not {*labels} & {*columns}:
        return labels, slice(None)
    return labels, places(columns, labels, "the table", "group")


def _spread(
    sizes: Any, name: str, shape: tuple[int, ...], labels: Labels | None, index: Any, least: int
) -> Ints:
    """Return sizes as (ballots, groups), or (1, groups) if they do not vary by ballot."""
    ballots = range(shape[0]) if index is None else index
    if labels is None and hasattr(sizes, "iloc") and sizes.ndim == 1:
        sizes = np.asarray(by_ballot(sizes, name, ballots))
    elif hasattr(sizes, "columns"):
        sizes = by_ballot(sizes, name, ballots)
    elif isinstance(sizes, Mapping):  # a group's entry may be a Series
        sizes = {group: by_ballot(each, name, ballots) for group, each in sizes.items()}
    array = checks.sizes(by_label(sizes, name, labels), name, least).astype(np.int64)
    rows = array[..., np.newaxis] if labels is None and array.ndim == 1 else np.atleast_2d(array)
    if rows.ndim > 2 or rows.shape[0] not in (1, shape[0]) or rows.shape[1] not in (1, shape[1]):
        raise ValueError(
            f"{name} has shape {array.shape}, which does not fit {shape[0]} ballots"
            + ("" if labels is None else f" of {shape[1]} groups")
        )
    return np.ascontiguousarray(np.broadcast_to(rows, (rows.shape[0], shape[1])))


def _is_default(index: "pd.Index") -> bool:
    import pandas as pd

    if tuple(index.names) != (None,):
        return False
    numbers = pd.RangeIndex(len(index))
    # The first test is free for a range. The second takes in pandas' nullable integers.
    return index.equals(numbers) or np.array_equal(index.to_numpy(), numbers)


def assemble(
    margins: Ints,
    observed: Ints,
    members: Ints | None,
    population: Population | None,
    labels: Labels | None,
    coding: str,
    index: "pd.Index | None",
    *,
    rule: str = ALL_MEMBERS,
    dropped: Sequence[str] = (),
    notes: Sequence[str] = (),
    clusters: NDArray[Any] | None = None,
) -> Sample:
    """Settle the population of counted ballots, which ``index`` labels.

    ``members`` is the default population, if there is one, and ``rule`` says what it counts.
    """
    if isinstance(population, str):
        checks.choice(population, "a population given as text", ["voters"])
        voters, rule = observed, ONLY_VOTERS
        checks.require(observed <= checks.MAX_POPULATION, "{k} voters are over 1e15", k=observed)
        absent = 0 if members is None else np.broadcast_to(members - observed, margins.shape).sum()
        dropped = [*dropped, f"{absent:,} absences, left out of N"] if absent else dropped
    elif population is None and members is not None:
        voters = members
    else:
        voters, rule = _spread(population, "population", margins.shape, labels, index, 1), GIVEN
        message = "observed must not exceed population, got {k} votes and population={n}"
        checks.require(observed <= voters, message, k=observed, n=voters)
    if not observed.any():
        raise ValueError("the sample is empty: no ballot has a yes or no vote")
    rows = Rows(*map(np.ascontiguousarray, (margins, observed, voters)))
    named: Any = ()
    if index is not None and not _is_default(index):
        named = index.to_numpy(copy=True), tuple(index.names)
    return Sample(rows, labels, coding, rule, tuple(dropped), tuple(notes), clusters, *named)


def require_clear_sizes(sample: Sample) -> None:
    """Refuse to weigh, unasked, one ballot's attendance or a group that was not always there."""
    _, seen, voters = sample._rows
    has_votes = np.broadcast_to(seen.any(axis=1), sample.ballots)
    voters = voters[has_votes] if len(voters) > 1 else voters
    if np.count_nonzero(has_votes) == 1 and sample.population_rule in (ATTENDANCE, ONLY_VOTERS):
        raise ValueError(
            "N counts only those who took part in one ballot; pass the sizes as population="
        )
    if sample.groups and (missing := (voters == 0).any(axis=0)).any():
        raise ValueError(
            f"group {sample.groups[missing.argmax()]!r} has no members on some ballots, and may "
            "have gone; pass population=, or fit sample.select(groups=) without it"
        )
