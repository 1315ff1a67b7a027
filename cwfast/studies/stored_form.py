"""A study's header and blocks as they are stored: JSON and .npz files, with nothing pickled."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from cwfast._kernels.compile import Floats
from cwfast._kernels.random.streams import STREAM_VERSION
from cwfast._kernels.study.tallies import CENTRE, TALLIES
from cwfast.studies.cells import check_cell
from cwfast.studies.design import Design, Settings
from cwfast.studies.fingerprints import Fingerprint
from cwfast.studies.outcomes import Outcome
from cwfast.studies.schedule import Block

FORMAT_VERSION = 3
NUMPY_2_DIGEST = "fe8fec031c6692a8"  # `compute_numpy_digest` under the NumPy of formats 1 and 2
_BLOCK_NAME = re.compile(r"block-(\d+)-(\d+)-(\d+)\.npz")


def _plain(value: Any) -> Any:
    """Turn what JSON does not have into lists and numbers, or else into text."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", str(value))


def describe(design: Design) -> dict[str, Any]:
    """Return what must match for a folder to be this study's, as JSON reads it back."""
    settings = design.settings
    study = {
        "cells": [cell._asdict() for cell in design.cells],
        "methods": list(zip(settings.methods, settings.built_in, strict=True)),
        "replicates": settings.replicates,
        "level": settings.level,
        "kind": settings.kind,
        "bands": settings.bands,
        "keep": settings.keep,
        "key": [f"{word:016x}" for word in settings.key],
        "groups": design.groups if design.has_truth else None,
    }
    return json.loads(json.dumps(study, default=_plain))


def design_of(header: dict[str, Any]) -> Design:
    """Invert `new_header`, but for the true models."""
    study = header["study"]
    names, built_in = zip(*study["methods"], strict=True)
    (b1, b2), (first, second) = study["bands"], (int(word, 16) for word in study["key"])
    settings = Settings(
        names,
        built_in,
        int(study["replicates"]),
        study["level"],
        study["kind"],
        (b1, b2),
        study["keep"],
        (first, second),
    )
    has_truth = study["groups"] is not None
    cells = tuple(check_cell(row, has_truth) for row in study["cells"])
    groups = tuple(study["groups"] or [0] * len(cells))
    targets = header["targets"] and tuple(
        tuple(None if beta is None else float(beta) for beta in cell) for cell in header["targets"]
    )
    return Design(cells, settings, groups, has_truth, None, targets)


def new_header(design: Design, fingerprint: Fingerprint) -> dict[str, Any]:
    # JSON has no infinity, so the targets are the text of floats.
    targets = design.targets and [
        [None if beta is None else repr(beta) for beta in cell] for cell in design.targets
    ]
    return {
        "format": FORMAT_VERSION,
        "streams": STREAM_VERSION,
        "study": describe(design),
        "targets": targets,
        **fingerprint._asdict(),
    }


def upgrade_header(header: dict[str, Any]) -> dict[str, Any]:
    """Add what formats 1 and 2 lack. They judged every group against its cell's ``beta``."""
    return {
        "truth": None,
        "covariance": None,
        "targets": None,
        "numpy_streams": NUMPY_2_DIGEST,
    } | header


def pad_tallies(stored: Floats) -> Floats:
    """Add the columns that an earlier format lacks: unknown powers, and no remainder or scale."""
    tallies = np.zeros((len(stored), TALLIES))
    tallies[:, :CENTRE] = np.nan
    tallies[:, : stored.shape[1]] = stored
    return tallies


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_name(block: Block) -> str:
    return f"block-{block.stream:06d}-{block.first:013d}-{block.size}.npz"


def listed_blocks(folder: Path) -> Iterator[Block]:
    for path in folder.iterdir():
        if found := _BLOCK_NAME.fullmatch(path.name):
            yield Block(*map(int, found.groups()))


def read_arrays(path: Path, name: str) -> dict[str, Any] | None:
    """Return a block's arrays, or None if it is another's, missing, or fails its zip checksums."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return dict(stored) if stored["name"].item() == name else None
    except Exception:  # damage shows up as nearly any error of zipfile, zlib or NumPy
        return None


def read_block(folder: Path, digest: str, block: Block) -> Outcome | None:
    if (arrays := read_arrays(folder / file_name(block), digest + file_name(block))) is None:
        return None
    details = json.loads(arrays["details"].item())
    statistics = tuple((row, name) for row, name in details["statistics"])
    return Outcome(
        pad_tallies(arrays["tallies"]),
        arrays["estimates"],
        statistics,
        arrays["witness"],
        details["is_provisional"],
    )


def write_block(file: BinaryIO, digest: str, block: Block, outcome: Outcome) -> None:
    details = json.dumps(
        {"statistics": outcome.statistics, "is_provisional": outcome.is_provisional}
    )
    np.savez(
        file,
        name=digest + file_name(block),
        details=details,
        tallies=outcome.tallies,
        estimates=outcome.estimates,
        witness=outcome.witness,
    )
