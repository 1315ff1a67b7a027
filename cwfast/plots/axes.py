"""What the pictures share."""

import re
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if find_spec("matplotlib") is None:
    raise ImportError("plots need Matplotlib: install cwfast with its 'plot' extra")

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_CURVES = 10
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
# Control characters but the newline, surrogates and noncharacters: XML forbids most of them, and
# fonts have none.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(value: object) -> str:
    """Return ``str(value)`` with Python escapes, for a text that has ``parse_math=False``."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def escape_text(value: object) -> str:
    """Also escape mathtext, for a text that Matplotlib creates itself, as in a legend."""
    return escape_unprintable(value).replace("$", r"\$")


def axes_or_new(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]
