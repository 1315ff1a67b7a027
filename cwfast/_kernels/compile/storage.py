"""Where machine code is kept, under which names, and when it is removed.

The cache lies outside the package, so that uninstalling leaves no folder that can be imported.
Each installation has a folder, and in it one for the digest of its kernels' sources.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm  # type: ignore[import-untyped]
import numba
import platformdirs

from cwfast._kernels.compile.checksums import ChecksummedCacheFile

_SOURCES = Path(__file__).resolve().parents[1]
_OWNER = "installed-at"
# Numba's settings that change the machine code.
_SETTINGS = ("ENABLE_AVX", "BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "DEBUGINFO_DEFAULT")


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def _read_digest() -> str:
    files = sorted(_SOURCES.rglob("[!.]*.py"), key=Path.as_posix)
    return _hash(*(hashlib.sha256(f.read_bytes().replace(b"\r\n", b"\n")).digest() for f in files))


_DIGEST = _read_digest()


def kernel_digest() -> str:
    """Name the kernels' sources, as they were when this process imported them."""
    return _DIGEST


@cache
def _is_unchanged(imported: frozenset[str]) -> bool:
    try:
        return _read_digest() == _DIGEST
    except OSError:
        return False


def is_current() -> bool:
    """Tell whether the digest names all the kernels in memory, some of which were imported late."""
    return _is_unchanged(frozenset(m for m in list(sys.modules) if m.startswith("cwfast._kernels")))


@cache
def tag() -> str:
    """Name the sources, and all else that the machine code depends on."""
    features = numba.config.CPU_FEATURES
    if features is None:
        with contextlib.suppress(RuntimeError):  # LLVM cannot list them on every system
            features = llvm.get_host_cpu_features().flatten()
    cpu = llvm.get_process_triple(), numba.config.CPU_NAME or llvm.get_host_cpu_name(), features
    settings = [getattr(numba.config, name) for name in _SETTINGS]
    return f"{_DIGEST}_{_hash(cpu, settings, numba.__version__, sys.implementation.cache_tag)}"


def folder() -> Path:
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir()
    return Path(root, "cwfast-kernels", _hash(str(_SOURCES)), _DIGEST)


def attach(dispatcher: Any) -> None:
    """Let a new dispatcher load and save its code."""
    function = dispatcher.py_func
    # Two CPU types that shared an index could race in it, and be given each other's code.
    function.__qualname__ = f"{function.__name__}_{tag()}"
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder())
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_DIR = theirs
    dispatcher._cache._cache_file.__class__ = ChecksummedCacheFile


def _files(function: Callable[..., Any], suffix: str) -> list[Path]:
    module = Path(function.__code__.co_filename).stem
    with contextlib.suppress(OSError):
        return list(folder().glob(f"*/{module}.{function.__name__}_{tag()}-*{suffix}"))
    return []


def holds(function: Callable[..., Any]) -> bool:
    return bool(_files(function, ".nbc"))


def discard(function: Callable[..., Any]) -> None:
    for path in _files(function, ""):
        path.unlink(missing_ok=True)


def _remove_unusable() -> None:
    installation = folder().parent
    stale = [path for path in installation.glob("*/") if path.is_dir() and path.name != _DIGEST]
    for owner in installation.parent.glob(f"*/{_OWNER}"):
        if not Path(os.fsdecode(owner.read_bytes())).exists():
            stale.append(owner.parent)
    for path in stale:
        shutil.rmtree(path, ignore_errors=True)
    # Numba falls back on the package's own folders.
    for path in _SOURCES.parent.glob("**/__pycache__/*.nb[ic]"):
        if f"_{_DIGEST}_" not in path.name:
            path.unlink()


def prepare() -> bool:
    """Remove code that nothing can use, and make the folder. Tell whether it can be written to."""
    with contextlib.suppress(OSError):
        _remove_unusable()
    try:
        folder().mkdir(parents=True, exist_ok=True)
        (folder().parent / _OWNER).write_bytes(os.fsencode(_SOURCES))
    except OSError:
        return False
    return True
