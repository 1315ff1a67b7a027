"""Lists of names in messages, truncated so that a message stays short."""

from collections.abc import Sequence
from typing import Any

MAX_NAMES = 8


def join_names(names: Sequence[Any], count: int | None = None, limit: int = MAX_NAMES) -> str:
    """Join the first ``limit`` of ``names``. ``count`` is the total, if ``names`` is truncated."""
    omitted_count = (len(names) if count is None else count) - limit
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(map(str, names[:limit])) + suffix
