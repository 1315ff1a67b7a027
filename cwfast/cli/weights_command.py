"""``cwfast weights``."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np

import cwfast as cw
from cwfast.cli import voting_file
from cwfast.cli.command import Command, Result, add_seed

_LEFT_OUT = "no weight, since its size there is 0; --size or --size-file gives it another"
_NEVER_VOTED = "no weight, since it never voted"


def add_options(parser: ArgumentParser) -> None:
    voting_file.add_options(parser)
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--size",
        **voting_file.SEVERAL,
        metavar="N",
        help="N, 'latest' or 'largest', then any GROUP=N, at which to weigh; 0 leaves a group out "
        "(default: N on the latest ballot, where that is clear)",
    )
    add("--size-file", metavar="FILE", help="a table of groups and their sizes")
    parser.add_argument(
        "--compare",
        action="store_true",
        help="compare with the usual rules (in csv and json, give that table instead)",
    )
    add_seed(parser, 0)


def _read_sizes(sample: "cw.Sample", args: Namespace) -> tuple[Any, str]:
    """Return the size at which to weigh each group, and where those come from."""
    from cwfast.data.labels import by_label
    from cwfast.data.reading.keys import match_labels
    from cwfast.data.reading.size_file import read_size_file
    from cwfast.data.sizes import group_sizes

    if args.size_file:
        changes = match_labels(read_size_file(args.size_file), sample.groups)
        by_label(changes, "size", sample.groups)  # a file must name every group
        return group_sizes(sample, changes=changes)
    words = args.size or []
    start = int(bool(words) and "=" not in words[0])  # the first word may stand for all groups
    if any("=" not in word for word in words[start:]):
        raise ValueError(f"--size takes N or GROUP=N ..., got {' '.join(words)}")
    size, changes = (
        voting_file.read_sizes(part or None, "--size") for part in (words[:start], words[start:])
    )
    return group_sizes(sample, size, match_labels(changes, sample.groups))


def _compare(fit: "cw.Fit", sizes: Any, args: Namespace) -> "cw.Comparison":
    # A lone voter has no estimates, and is taken to be unbiased.
    values = {name: np.where(sizes == 1, 0.0, x) for name, x in fit._parameters().items()}
    if np.isnan(values["beta"]).any():
        raise ValueError(
            f"group {fit.labels[np.isnan(values['beta']).argmax()]!r} has no estimate, "
            "so the rules cannot be compared"
        )
    model = fit._solution.method.model(values, sizes, None)
    return cw.compare_weights(model, fit.sample, rng=args.seed, workers=args.workers)


def _empirical_columns(found: "cw.EmpiricalWeights", has_seat: Any) -> dict[str, Any]:
    table = found.to_frame().drop(columns="group").add_prefix("empirical_")
    columns = dict(table.set_axis(np.flatnonzero(has_seat)).reindex(range(len(has_seat))).items())
    for rule in ("model", "empirical", "equal", "square root", "proportional"):
        columns[f"held_out_{rule.replace(' ', '_')}"] = found.rules.get(rule, np.nan)
    return columns | {"best_rule": found.best_rule, "empirical_note": found.note}


def run(args: Namespace) -> Result:
    from cwfast._support.report import report
    from cwfast.estimation.diagnostics import Findings
    from cwfast.estimation.summary import model_holds, summarise

    sample = voting_file.read(args)
    sizes, basis = _read_sizes(sample, args)
    fit = seated = voting_file.fit(sample, args)
    has_voted = sample._rows.observed.any(axis=0)
    has_seat = (sizes > 0) & has_voted
    if not has_seat.any():
        raise ValueError("no group with a size above 0 ever voted")
    reasons = np.where(has_voted, _LEFT_OUT, _NEVER_VOTED)
    if not has_seat.all():
        groups = [group for group, seat in zip(fit.labels, has_seat, strict=True) if seat]
        seated = voting_file.fit(sample.select(groups=groups), args)
    estimates = seated.weights(population=sizes[has_seat], level=args.level, kind=args.kind)

    weights = estimates.to_frame().drop(columns="note")
    weights = weights.set_axis(np.flatnonzero(has_seat)).reindex(range(len(sizes)))
    weights["group"] = fit.labels
    weights.insert(1, "beta", fit.beta)
    weights.insert(2, "population", sizes)

    rules = {"model": estimates.weight} if np.isfinite(estimates.weight).all() else {}
    empirical = cw.empirical_weights(
        seated.sample, sizes[has_seat], level=args.level, rules=rules, rng=args.seed
    )

    findings = Findings.of(fit)

    def frame() -> Any:
        checks = findings.to_frame()
        if not args.compare:
            notes = [". ".join(filter(None, [x, estimates.note])) for x in np.ravel(fit.note)]
            note = np.where(has_seat, notes, reasons)
            own = weights.assign(misfit=checks.misfit, weighed_at=basis, note=note)
            return own.assign(**_empirical_columns(empirical, has_seat), untested=checks.untested)
        misfit, untested = (
            "; ".join(f"{g}: {why}" for g, why in zip(fit.labels, column, strict=True) if why)
            for column in (checks.misfit, checks.untested)
        )
        table = _compare(seated, sizes[has_seat], args).to_frame()
        return table.assign(
            misfit=misfit, weighed_at=basis, note=" ".join(remarks), untested=untested
        )

    def text() -> str:
        shown = weights[has_seat].drop(columns=["beta", "share_stderr"])
        heading = f"Optimal weights, at {basis}:"
        if not (holds := model_holds(findings if seated is fit else Findings.of(seated))):
            heading = f"The model's weights, at {basis}. These ballots do not show that it holds:"
        parts: list[str] = [
            summarise(findings, args.level, args.kind),
            report([heading, shown, remarks]),
            empirical.summary(),
        ]
        if args.compare:
            parts.append(_compare(seated, sizes[has_seat], args).summary())
            parts += [] if holds else ['The rule "optimal" is the best only if the model holds.']
        return "\n\n".join(parts)

    remarks = [f"{weights.group[index]}: {reasons[index]}." for index in np.flatnonzero(~has_seat)]
    remarks += filter(None, [estimates.note])
    return Result(frame, text, lambda ax: cw.plots.weights(estimates, ax=ax))


COMMAND = Command(
    "Estimate cohesion and council weights from voting files.",
    "examples/simulated-council.csv",
    add_options,
    run,
)
