"""Keep the imports that cwfast triggers eager under ``python -X lazy_imports=all``.

Numba cannot type a global that is still a lazy import, and pandas and PyArrow fail to import
lazily. The rest of the program keeps its lazy imports.
"""

import sys
from types import FrameType


def _is_called_from_cwfast(frame: FrameType | None) -> bool:
    while frame:
        if str(frame.f_globals.get("__package__")).partition(".")[0] == "cwfast":
            return True
        frame = frame.f_back
    return False


def install_import_filter() -> None:
    """Add to the program's own filter, if it has one."""
    if sys.version_info >= (3, 15):
        previous_filter = sys.get_lazy_imports_filter()

        def is_lazy(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
            if _is_called_from_cwfast(sys._getframe(1)):
                return False
            return previous_filter is None or previous_filter(importer, imported, names)

        sys.set_lazy_imports_filter(is_lazy)
