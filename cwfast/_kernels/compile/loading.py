"""From a kernel's source to a function that runs: out of the cache, or compiled into it."""

import contextlib
import gc
import importlib
import os
import pkgutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numba

from cwfast._kernels.compile import call_tree, notice, storage
from cwfast._kernels.compile.call_tree import Function
from cwfast._kernels.compile.resources import usable_memory

if TYPE_CHECKING:
    from cwfast._kernels.compile.processes import Crew

OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_AMPLE_BYTES = 2e9  # with less memory, compiling cannot afford to leave its garbage
_PACKAGE = "cwfast._kernels"
_NEEDS_CUDA = f"{_PACKAGE}.study.device"

_lock = threading.RLock()
_crew: "Crew | None" = None
_offered: set[str] = set()  # once each: what another process could not save, the next cannot


def _after_fork_in_child() -> None:
    global _crew
    if _crew:
        _crew.disown()
    _crew = None
    _lock.release()


# A child would inherit Numba's locks in the hands of a thread that it does not have.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork_in_child
    )


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes millions of lasting objects, which the collector would search in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # they are now old, and wait for the next full collection
        if was_enabled:
            gc.enable()


class Loader:
    """A kernel, and its compiled form once that has been asked for."""

    def __init__(self, function: Function, signature: Callable[[Function], Any]) -> None:
        self.function, self._signature = function, signature
        self.name = f"{function.__module__}.{function.__name__}"
        self._compiled: Function | None = None
        KERNELS[self.name] = self

    def __call__(self) -> Function:
        """Return the function to run. A long wait is explained, and shared with idle cores."""
        if numba.config.DISABLE_JIT:
            from cwfast._kernels.compile.interpreted import interpret

            return interpret(self.function)
        with _lock, notice.showing(self._progress):
            is_missing = not (self._compiled or storage.holds(self.function))
            if is_missing and storage.is_current() and storage.prepare():
                self._share_out()
            return self.load()

    def _progress(self) -> str:
        return f"{self.function.__name__} {call_tree.share_compiled(self.function):.0%}"

    def _share_out(self) -> None:
        from cwfast._kernels.compile import first_runs

        global _crew
        if not (_crew and _crew.is_working):
            names = [name for name in first_runs.upcoming() if name not in _offered]
            _offered.update(names)
            _crew = first_runs.start([name for name in names if name != self.name and _lacks(name)])
        if _crew:
            _crew.hand_over(self.name, meanwhile=load)

    def load(self) -> Function:
        """Load or compile in this process. A cache that is damaged or full stops nothing."""
        is_tight = not storage.holds(self.function) and usable_memory() < _AMPLE_BYTES
        with _lock, contextlib.nullcontext() if is_tight else _without_collection():
            if not self._compiled and storage.is_current():
                # The second try finds a damaged entry gone, and saves a sound one.
                self._compiled = self._through_cache() or self._through_cache()
            self._compiled = self._compiled or self._finish(self.new_dispatcher())
            return self._compiled

    def new_dispatcher(self) -> Any:
        return numba.njit(**OPTIONS)(call_tree.linked_kernel(self.function))

    def _finish(self, dispatcher: Any) -> Function:
        dispatcher.compile(self._signature(self.function))
        dispatcher.disable_compile()
        return dispatcher

    def _through_cache(self) -> Function | None:
        """Return None if the cache is at fault, and remove its entry for another try."""
        dispatcher = self.new_dispatcher()
        try:
            storage.attach(dispatcher)
            return self._finish(dispatcher)
        except numba.NumbaError:
            raise
        except Exception:  # a wrong checksum, or any failure to read or write
            if dispatcher.signatures:  # it was only the saving that failed
                return self._finish(dispatcher)
            with contextlib.suppress(OSError):
                storage.discard(self.function)
            return None


KERNELS: dict[str, Loader] = {}


def _find(name: str) -> Loader | None:
    with contextlib.suppress(ImportError):
        importlib.import_module(name.rpartition(".")[0])
    return KERNELS.get(name)


def _lacks(name: str) -> bool:
    return (kernel := _find(name)) is not None and not storage.holds(kernel.function)


def load(name: str) -> None:
    if kernel := _find(name):
        kernel.load()


def all_kernels() -> list[Loader]:
    """Find every kernel for the CPU, those with the fewest helpers first."""
    for module in pkgutil.walk_packages(importlib.import_module(_PACKAGE).__path__, f"{_PACKAGE}."):
        if module.name != _NEEDS_CUDA:
            importlib.import_module(module.name)
    found = [kernel for name, kernel in KERNELS.items() if name.startswith(_PACKAGE)]
    return sorted(found, key=lambda kernel: len(call_tree.helpers_of(kernel.function)))


def compile_all(workers: int | None = None) -> Path:
    """Fill the cache with every kernel, in ``workers`` processes or on all cores.

    Return the cache's folder, or raise OSError if the code could not be kept there.
    """
    from cwfast._kernels.compile import processes

    if numba.config.DISABLE_JIT:
        raise ValueError("nothing can be compiled while NUMBA_DISABLE_JIT is set")
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, got {workers}")
    kernels = all_kernels()
    failure = OSError(
        f"compiled code cannot be saved in {storage.folder()}; "
        "set NUMBA_CACHE_DIR to a folder that can be written to and has room"
    )
    if not storage.prepare():
        raise failure

    def missing() -> list[str]:
        return [kernel.name for kernel in kernels if not storage.holds(kernel.function)]

    size = processes.room() if workers is None else min(processes.room(), workers - 1)
    with _lock, notice.showing(lambda: f"{len(kernels) - len(missing())} of {len(kernels)}"):
        crew = processes.Crew(missing()[:-1], size, on_stop=lambda: None)
        try:
            for kernel in reversed(kernels):
                crew.hand_over(kernel.name, meanwhile=load)
                kernel.load()
        finally:
            crew.stop()
    if missing():
        raise failure
    return storage.folder()
