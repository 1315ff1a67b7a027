"""Other processes that compile kernels into the cache. Numba does one at a time in each.

They are new interpreters that import only the kernels, never the user's script. Each ends when its
input closes, so none outlives its parent. If one fails, the parent compiles that kernel itself.
"""

import atexit
import contextlib
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path

import numba

from cwfast._kernels.compile.resources import usable_cores, usable_memory

_BYTES_EACH = 8e8  # compiling half of all the kernels was seen to take 0.57 GB
_PROGRAM = """
import sys
sys.path[:] = sys.argv[1:]
from cwfast._kernels.compile import loading, processes
processes.serve(loading.load)
"""


def room() -> int:
    """Return how many more processes could compile beside this one."""
    if getattr(sys, "frozen", False) or "python" not in Path(sys.executable or "").name.lower():
        return 0  # the executable is some application, which must not be started again
    most = min(usable_cores(), usable_memory() / _BYTES_EACH)
    return max(int(most) - 1, 0)


def serve(load: Callable[[str], object]) -> None:
    """Compile each kernel that is named on stdin, and then repeat its name on stdout."""

    def answer(name: str) -> None:
        try:
            load(name)
        finally:
            print(name, flush=True)

    for line in sys.stdin:  # this thread stays free to notice the end of the input
        threading.Thread(target=answer, args=(line.strip(),)).start()
    os._exit(0)


class Crew:
    """Processes that work through a queue from its front, while the parent takes what it needs."""

    def __init__(self, names: Iterable[str], size: int, on_stop: Callable[[], object]) -> None:
        self._queue = deque(names)
        self._running: set[str] = set()
        self._changed = threading.Condition()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._on_stop = on_stop
        atexit.register(self.stop)
        with self._changed, contextlib.suppress(OSError):  # the system allows no more
            for _ in range(min(size, len(self._queue))):
                self._start()
        if not self._processes:
            self.stop()

    def _start(self) -> None:
        settings = {"NUMBA_CACHE_DIR": numba.config.CACHE_DIR, "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        self._processes.append(process)
        threading.Thread(target=self._feed, args=(process,), daemon=True).start()

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        name = None
        with contextlib.suppress(OSError), process:
            while name := self._next(name):
                process.stdin.write(f"{name}\n".encode())
                if not any(line.strip() == name.encode() for line in process.stdout):
                    break
            process.kill()
        with self._changed:
            self._running -= {name}
            self._processes.remove(process)
            if not self._processes:
                self.stop()
            self._changed.notify_all()

    def _next(self, finished: str | None) -> str | None:
        with self._changed:
            self._running -= {finished}
            self._changed.notify_all()
            if not self._queue:
                return None
            self._running.add(self._queue[0])
            return self._queue.popleft()

    @property
    def is_working(self) -> bool:
        return bool(self._processes)

    def hand_over(self, name: str, meanwhile: Callable[[str], object]) -> None:
        """Return once no process has this kernel in hand. Until then, help from the queue's end."""
        while True:
            with self._changed:
                if name in self._queue:
                    self._queue.remove(name)
                if name not in self._running:
                    return
                if not self._queue:
                    self._changed.wait(0.2)  # Windows cannot interrupt an endless wait
                    continue
                other = self._queue.pop()
            meanwhile(other)

    def stop(self) -> None:
        atexit.unregister(self.stop)
        with self._changed:
            self._queue.clear()
            for process in self._processes:
                process.kill()
                process.wait()
            self._on_stop()

    def disown(self) -> None:
        """Leave the processes to the parent, in a forked child."""
        atexit.unregister(self.stop)
        for process in self._processes:
            process.returncode = 0
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
