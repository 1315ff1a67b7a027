"""The bytes of a file that may be compressed, or be the one file in an archive."""

import importlib
import tarfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import IO

_COMPRESSORS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "compression.zstd"}
_PACKED = (*_COMPRESSORS, ".zip", ".tar", ".tgz")
_READ_SIZE = 2**28


def get_format_suffix(path: PurePath) -> str:
    """Return the last suffix that is not a compressor's or an archive's, in lower case."""
    return ["", *(suffix for suffix in map(str.lower, path.suffixes) if suffix not in _PACKED)][-1]


def _choose_member(names: Iterable[str]) -> str:
    """Return the only file of an archive, apart from those that macOS adds."""
    files = [
        name
        for name in names
        if "__MACOSX" not in PurePath(name).parts and not PurePath(name).name.startswith(".")
    ]
    if len(files) != 1:
        raise ValueError(
            f"an archive must hold one file, and it holds {len(files)}: {files!r:.200}"
        )
    return files[0]


def open_contents(path: Path, stack: ExitStack) -> tuple[IO[bytes], str]:
    """Return the unpacked stream, which ``stack`` closes, and the suffix of its format."""
    suffixes = [suffix.lower() for suffix in ("", "", *path.suffixes)]
    name = path.name
    stream: IO[bytes] | None
    if suffixes[-1] == ".zip":
        archive = stack.enter_context(zipfile.ZipFile(path))
        name = _choose_member(info.filename for info in archive.infolist() if not info.is_dir())
        stream = archive.open(name)
    elif ".tar" in suffixes[-2:] or suffixes[-1] == ".tgz":
        tar = stack.enter_context(tarfile.open(path))  # noqa: SIM115
        name = _choose_member(info.name for info in tar if info.isfile())
        stream = tar.extractfile(name)
    else:
        stream = importlib.import_module(_COMPRESSORS.get(suffixes[-1], "io")).open(path, "rb")
    assert stream is not None
    return stack.enter_context(stream), get_format_suffix(path) or get_format_suffix(PurePath(name))


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"what it holds is past the limit of {limit / 1e9:g} GB")


def read_limited(stream: IO[bytes], packed_size: int, limit: int) -> bytes:
    """Read to the end, and refuse as soon as there are more than ``limit`` bytes."""
    check_size(packed_size, limit)
    pieces = list[bytes]()
    size = 0
    while piece := stream.read(min(max(size, packed_size, 2**20), _READ_SIZE)):
        pieces.append(piece)
        size += len(piece)
        check_size(size, limit)
    return b"".join(pieces)
