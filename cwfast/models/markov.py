"""Markov chains that change one vote at a time."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from cwfast._kernels.compile import Ints, Words
from cwfast._kernels.random import chains as kernels
from cwfast._kernels.random.vote_chains import run_vote_chains
from cwfast._support import blocks, checks
from cwfast._support.checks import Seed
from cwfast._support.records import Record
from cwfast.models import sampling
from cwfast.models.curie_weiss import CurieWeiss, require_curie_weiss
from cwfast.models.margin_types import cast_margins, check_margin_dtype

MAX_UPDATES = 10**11
_MAX_TRACKED_VOTERS = 2**32 - 1
_UPDATES_PER_CALL = 2**25


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Chain(Record, dict[str, NDArray[Any]]):  # type: ignore[misc]
    """Draws of `metropolis`. It is also the dict ``{"margins": margins}``, which ArviZ reads.

    ArviZ's plots take ``arviz.convert_to_dataset(chain)``.

    Attributes
    ----------
    margins : numpy.ndarray
        Of shape ``(chains, draws, *model.shape)``; float64 unless another ``dtype`` was asked for.
    votes : numpy.ndarray or None
        int8 ±1, of shape (chains, draws, voters), if the votes were tracked.
    acceptance_rate : float or numpy.ndarray
        The share of single-vote proposals that were accepted, for each group.
    steps : int
        The number of updates between draws.
    hitting_times : numpy.ndarray or None
        With ``until``, the updates that each chain took, of shape ``(chains, *model.shape)``; inf
        if it did not arrive. ``margins`` then has one draw: where each chain stopped.
    """

    margins: NDArray[Any]
    votes: NDArray[np.int8] | None
    acceptance_rate: Any
    steps: int
    hitting_times: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        self["margins"] = self.margins

    @property
    def arrived(self) -> NDArray[np.bool_] | None:
        """With ``until``, whether each chain reached that margin."""
        return None if self.hitting_times is None else np.isfinite(self.hitting_times)

    def __repr__(self) -> str:
        chains, draws = self.margins.shape[:2]
        rate = np.round(self.acceptance_rate, 4)
        run = f"draws={draws}, steps={self.steps}"
        if self.arrived is not None:
            run = f"arrived={self.arrived.sum(axis=0)}"
        return f"Chain(chains={chains}, {run}, acceptance_rate={rate})"


def check_rule(rule: str) -> bool:
    """Tell whether the rule is Glauber's."""
    return checks.choice(rule, "rule", ("metropolis", "glauber")) == "glauber"


def check_margins(margins: Any, sizes: Any, name: str) -> None:
    possible = (abs(margins) <= sizes) & ((margins.clip(-sizes, sizes) + sizes) % 2 == 0)
    message = name + " has the margin {s}, which is too large or of the wrong parity for {n} voters"
    checks.require(possible, message, s=margins, n=sizes)


def metropolis(
    model: CurieWeiss,
    draws: int,
    *,
    chains: int | None = None,
    steps: int | None = None,
    rule: str = "metropolis",
    track: str = "margin",
    start: Chain | ArrayLike | None = None,
    plain: bool = False,
    until: ArrayLike | None = None,
    rng: Seed = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
) -> Chain:
    """Run Markov chains that update one randomly chosen vote at a time.

    Parameters
    ----------
    model : CurieWeiss
    draws : int
        The number of states to record in each chain.
    chains : int, optional
        By default 4, or as many as the `Chain` that is continued.
    steps : int, optional
        Updates between draws; by default one sweep of the largest group's N.
    rule : {"metropolis", "glauber"}, optional
    track : {"margin", "votes"}, optional
        The margin is a Markov chain by itself, and far faster to run.
    start : Chain or array_like, optional
        A chain to continue; margins, which broadcast to ``(chains, *model.shape)``; or, when
        tracking votes, ±1 votes of shape (voters,) or (chains, voters). By default an exact
        draw, so that no burn-in is needed.
    plain : bool, optional
        Make single-vote updates only, to study mixing and metastability. By default a flip of all
        votes is proposed before each draw, so that both wells are visited, and the last update
        is made with probability ½, so that the chain has no period at β = 0.
    until : array_like, optional
        A margin for each group, at which a plain chain stops, without storing its path. It may take
        up to ``draws`` times ``steps`` updates. The `Chain` then has ``hitting_times``.
    rng : optional
        Anything that `numpy.random.default_rng` takes. A Generator is advanced.
    dtype : optional
        That of the margins, as in `CurieWeiss.sample_margins`; by default float64.
    workers : int, optional
        The number of threads; by default all usable cores.

    Examples
    --------
    >>> chain = cw.metropolis(cw.CurieWeiss(1.5, 100), 1000, rng=1)
    >>> chain.margins.shape
    (4, 1000)
    >>> more = cw.metropolis(cw.CurieWeiss(1.5, 100), 500, start=chain, rng=2)
    """
    law = require_curie_weiss(model, "metropolis", subset=False, field=True)
    is_glauber = check_rule(rule)
    margin_dtype = check_margin_dtype(dtype, model.observed)
    with_votes = checks.choice(track, "track", ("margin", "votes")) == "votes"
    draws, randomness = checks.count(draws, "draws"), sampling.generator(rng)
    if chains is None:
        chains = len(start.margins) if isinstance(start, Chain) else 4
    chains, sizes = checks.count(chains, "chains"), np.ravel(model.population)
    steps = int(sizes.max(initial=1)) if steps is None else checks.count(steps, "steps")
    voters = int(sizes.sum(dtype=float)) if with_votes else 0
    updates, target = chains * law.size * draws * steps, None
    if until is not None:  # most chains stop early, so the limit is on each
        target, updates, draws = _check_until(until, model, plain, with_votes), draws * steps, 1
    size = chains * ((draws + 3) * 8 * law.size + (draws + 1) * voters)
    if updates > MAX_UPDATES:
        raise ValueError(
            f"these chains need {updates:.3g} updates, past the limit of {MAX_UPDATES:.0e}; "
            "model.sample_margins and model.sample_votes give exact draws at any N"
        )
    checks.fits_in_memory(size, f"{chains:,} chains of {draws:,} draws")
    if with_votes:
        message = "track='votes' takes fewer than 2^32 voters in a group, got population={n}"
        checks.require(sizes <= _MAX_TRACKED_VOTERS, message, n=sizes)

    progress = kernels.Progress(*np.zeros((3, chains, law.size), np.int64))
    progress.margin[:], current = _starting_state(
        model, start, chains, with_votes, randomness, workers
    )
    margins = np.empty((chains, draws, law.size), np.int64)
    votes = np.empty((chains, draws, voters), np.int8) if with_votes else None
    coupling = np.clip(np.ravel(model.beta), -1e300, 1e300) / sizes
    dynamics = kernels.Dynamics(
        coupling, sizes.copy(), np.ravel(model.field).copy(), steps, is_glauber, bool(plain)
    )
    args = sampling.new_key(randomness), dynamics, progress
    outputs = (margins, current, votes) if with_votes else (margins,)
    times = None
    if target is None:
        _run(with_votes, chains * law.size, draws * steps, (*args, *outputs), workers)
    else:
        _run_until(target, updates, *args, workers)
        margins[:, 0] = progress.margin
        times = np.where(progress.margin == target, progress.tries, np.inf).reshape(
            chains, *law.shape
        )

    with np.errstate(invalid="ignore"):
        rate = progress.moves.sum(axis=0) / progress.tries.sum(axis=0)
    return Chain(
        cast_margins(margins, margin_dtype, workers).reshape(chains, draws, *law.shape),
        votes,
        checks.shaped(rate, law.shape),
        steps,
        times,
    )


def _run(
    with_votes: bool, items: int, updates: int, args: tuple[Any, ...], workers: int | None
) -> None:
    """Advance all chains by a few slices at a time, so that no call is long."""
    kernel = run_vote_chains if with_votes else kernels.run_margin_chains
    slices, threads = -(-updates // kernels.SLICE), blocks.thread_count(workers)
    if items * updates < 2**20:
        threads = 1
    most = max(_UPDATES_PER_CALL // min(updates, kernels.SLICE), 1)
    width = max(min(-(-items // threads), most), 1 if with_votes else 4)
    stride = max(_UPDATES_PER_CALL // (width * kernels.SLICE), 1)
    firsts = range(0, items, width)

    def advance(now: int, first: int) -> None:
        kernel(first, min(first + width, items), now, min(now + stride, slices), *args)

    with blocks.threads(min(threads, len(firsts))) as run_all:
        for now in range(0, slices, stride):
            list(run_all(partial(advance, now), firsts))


def _check_until(until: ArrayLike, model: CurieWeiss, plain: bool, with_votes: bool) -> Ints:
    if not plain or with_votes:
        raise ValueError(
            "until needs plain=True and track='margin': a flip of all votes would jump past it"
        )
    target = checks.reals(until, "until")
    if checks.common_shape(until=target, model=np.asarray(model.beta)) != model.shape:
        raise ValueError(f"until has shape {target.shape}, and the model has {model.shape}")
    check_margins(target, model.population, "until")
    return np.broadcast_to(target, model.shape).ravel().astype(np.int64)


def _run_until(
    target: Ints,
    updates: int,
    key: Words,
    dynamics: kernels.Dynamics,
    progress: kernels.Progress,
    workers: int | None,
) -> None:
    """Advance the chains that are on their way, by more slices at a time as they get fewer."""
    threads, now, most = blocks.thread_count(workers), 0, _UPDATES_PER_CALL // kernels.SLICE

    def advance(begin: int, end: int, some: Ints) -> None:
        kernels.run_until(some, begin, end, key, dynamics, target, progress)

    with blocks.threads(threads) as run_all:
        while now < updates and (items := np.flatnonzero(progress.margin != target)).size:
            width = max(min(-(-items.size // threads), most), 8)
            end = min(now + most // width * kernels.SLICE, updates)
            shares = np.split(items, range(width, items.size, width))
            list(run_all(partial(advance, now, end), shares))
            now = end


def _starting_state(
    model: CurieWeiss,
    start: Chain | ArrayLike | None,
    chains: int,
    with_votes: bool,
    rng: np.random.Generator,
    workers: int | None,
) -> tuple[Ints, NDArray[np.int8] | None]:
    """Return margins of shape (chains, groups), and votes if they are tracked."""
    sizes = np.ravel(model.population)
    if isinstance(start, Chain):
        start = (
            start.votes[:, -1] if with_votes and start.votes is not None else start.margins[:, -1]
        )
    if start is None:
        start = model.sample_margins(chains, rng=rng, workers=workers)
    given = np.asarray(start)
    votes = np.empty((chains, sizes.sum()), np.int8) if with_votes else None
    if (
        votes is not None
        and given.shape in (votes.shape, votes.shape[1:])
        and np.isin(given, (1, -1)).all()
    ):
        votes[...] = given
        return np.add.reduceat(votes, sizes.cumsum() - sizes, axis=1, dtype=np.int64), votes
    try:
        given = np.broadcast_to(checks.reals(given, "start"), (chains, *model.shape))
    except ValueError:
        either = ", or ±1 votes for all voters" * with_votes
        raise ValueError(
            f"start must be margins that broadcast to {(chains, *model.shape)}{either}; "
            f"got {np.asarray(start)!r:.60} of shape {given.shape}"
        ) from None
    given = given.reshape(chains, -1)
    check_margins(given, sizes, "start")
    margins = given.astype(np.int64)
    if votes is not None and votes.size:
        sampling.arrange_votes(margins, sizes, rng, votes, workers)
    return margins, votes
