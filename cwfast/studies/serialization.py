"""Pickle a job for workers that may lack the user's own modules, or hold an older copy of them.

Cloudpickle alone sends only lambdas, nested functions and the contents of ``__main__`` by value.
"""

import contextlib
import io
import operator
import sys
import threading
import types
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

# Every block carries a copy, and a cluster's scheduler holds a thousand blocks at a time.
MAX_BY_VALUE_BYTES = 2**20
_registry_lock = threading.Lock()


@cache
def _is_installation_directory(directory: Path) -> bool:
    is_standard = directory.name in ("site-packages", "dist-packages")
    return is_standard or any(directory.glob("*.dist-info"))


def _is_user_module(module: types.ModuleType | None) -> bool:
    """Tell whether a module is Python source outside cwfast, the standard library and installs."""
    spec = getattr(module, "__spec__", None)
    if not (spec and spec.has_location and spec.origin.endswith(".py")):
        return False
    if spec.name.partition(".")[0] in {"cwfast", *sys.stdlib_module_names}:
        return False
    depth = spec.name.count(".") + (spec.submodule_search_locations is not None)
    return not any(map(_is_installation_directory, Path(spec.origin).parents[depth : depth + 1]))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if sys.version_info >= (3, 15) and isinstance(value, types.LazyImportType):
            return operator.getitem, ([value.resolve()], 0)
        return super().reducer_override(value)


class _ByValuePickler(_Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_module = isinstance(value, types.ModuleType)
        if not (is_module or isinstance(value, types.FunctionType | type)):
            return super().reducer_override(value)
        module: Any = value if is_module else sys.modules.get(value.__module__)
        with _registry_lock:
            registered = cloudpickle.list_registry_pickle_by_value()
            if not _is_user_module(module) or module.__name__ in registered:
                return super().reducer_override(value)
            # The registry is global, so the module is in it only for this one decision.
            cloudpickle.register_pickle_by_value(module)
            try:
                if is_module:
                    return self.dispatch_table[types.ModuleType](value)
                return super().reducer_override(value)
            finally:
                cloudpickle.unregister_pickle_by_value(module)


def _dump(pickler_class: type[_Pickler], value: Any) -> bytes:
    buffer = io.BytesIO()
    pickler_class(buffer).dump(value)
    return buffer.getvalue()


def serialize(value: Any) -> bytes:
    """Pickle the user's modules by value, or by name if that fails or is too large."""
    by_name = _dump(_Pickler, value)
    with contextlib.suppress(Exception):  # an object's own __reduce__ can raise anything
        by_value = _dump(_ByValuePickler, value)
        if len(by_value) - len(by_name) <= MAX_BY_VALUE_BYTES:
            return by_value
    return by_name
