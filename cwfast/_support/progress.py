"""A progress bar for work that may turn out to be long."""

from collections.abc import Iterable, Sequence

from cwfast._kernels.compile.notice import QUIET_SECONDS, is_watched

__all__ = ["QUIET_SECONDS", "is_watched", "with_progress"]


def with_progress[T](items: Sequence[T], task: str) -> Iterable[T]:
    """Yield the items, with a bar once they have taken two seconds. It is cleared at the end."""
    if not is_watched():
        return items
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    return tqdm(items, task, leave=False, delay=QUIET_SECONDS, bar_format=layout)
