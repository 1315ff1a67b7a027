"""Time every contender of every race. `python -m benchmarks` turns the times into ratios."""

import importlib
import tracemalloc
from functools import lru_cache
from pathlib import Path

import pytest

from .races import OURS, RACES

for path in sorted(Path(__file__).parent.glob("*.py")):
    if "from .races import" in path.read_text(encoding="utf-8") and path.stem not in (
        "__main__",
        "test_speed",
    ):
        importlib.import_module(f"benchmarks.{path.stem}")  # enters its races

CONTENDERS = [
    pytest.param(number, name, id=f"{race.suite}: {race.name}: {name}")
    for number, race in enumerate(RACES)
    for name in race.contenders
]


@lru_cache(maxsize=1)
def entries(number):
    return RACES[number].prepare()


@pytest.mark.benchmark(min_rounds=3, max_time=0.25)
@pytest.mark.parametrize(("number", "contender"), CONTENDERS)
def test_speed(benchmark, number, contender):
    race, entry = RACES[number], entries(number)[contender]
    benchmark.extra_info.update(
        suite=race.suite, race=race.name, target=race.target, contender=contender, items=entry.items
    )
    if race.suite == "cold":
        benchmark.pedantic(entry.call)
    else:
        entry.call()  # compiles
        benchmark(entry.call)
    if (race.suite, contender) == ("targets", OURS) and "process" not in race.name:
        tracemalloc.start()
        entry.call()
        benchmark.extra_info["megabytes"] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    if entry.after:
        entry.after()
