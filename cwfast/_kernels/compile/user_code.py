"""Calls into the kernels from users' compiled code, whose errors and cache Numba mishandles.

An exception in a ``prange`` loop skips the rest of that thread's iterations, and Numba usually
drops it. A ``cache=True`` function stores a copy of the kernels that it calls, and Numba checks
only the user's own file for changes.
"""

import hashlib
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from importlib.resources import files
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import caching, cgutils
from numba.extending import lower_builtin, type_callable

from cwfast._kernels.compile.storage import kernel_digest

# Part of a mangled symbol in all code that links a function of cwfast.scalar, in every release.
_SCALAR_SYMBOL = b"6cwfast6scalar"
_SCALAR_DIGEST = hashlib.sha256(files("cwfast").joinpath("scalar.py").read_bytes()).hexdigest()[:12]
_VERSION_SYMBOL = f"cwfast_version_{kernel_digest()}_{_SCALAR_DIGEST}"
_GET_THREAD_STATE = (
    "PyThreadState_GetUnchecked" if sys.version_info >= (3, 13) else "_PyThreadState_UncheckedGet"
)


def call_guarded[R](function: Callable[..., R], arguments: tuple[Any, ...], fallback: R) -> R:
    """Return ``function(*arguments)``, for a Numba dispatcher.

    In compiled code an exception propagates only if the thread holds the GIL, which no thread of
    a ``prange`` loop does. Otherwise it becomes a RuntimeWarning, and ``fallback`` is returned.
    """
    return function(*arguments)


def _warn_of_error(error: BaseException) -> None:
    warnings.warn(
        "cwfast.scalar returned NaN (-2**63 for a draw) in code that runs without the GIL, "
        f"instead of raising {type(error).__name__}: {error}",
        RuntimeWarning,
        stacklevel=2,
    )


def _emit_pointer_call(builder: Any, name: str) -> Any:
    """Call a function of Python's C API that takes no arguments and returns a pointer."""
    function_type = ir.FunctionType(cgutils.voidptr_t, [])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), [])


def _emit_warning(context: Any, builder: Any, status: Any) -> None:
    api = context.get_python_api(builder)
    gil_state = api.gil_ensure()
    warn = api.unserialize(api.serialize_object(_warn_of_error))
    context.call_conv.raise_error(builder, api, status)
    error = _emit_pointer_call(builder, "PyErr_GetRaisedException")
    result = api.call_function_objargs(warn, [error])
    with builder.if_then(cgutils.is_null(builder, result)):  # a filter made the warning an error
        api.err_write_unraisable(warn)
    for reference in (result, error, warn):
        api.decref(reference)
    api.gil_release(gil_state)


@type_callable(call_guarded)  # type: ignore[untyped-decorator]
def _type_guarded_call(context: Any) -> Any:
    def get_return_type(function: Any, arguments: Any, fallback: Any) -> Any:
        return context.resolve_function_type(function, tuple(arguments), {}).return_type

    return get_return_type


@lower_builtin(call_guarded, types.Dispatcher, types.BaseTuple, types.Number)  # type: ignore[untyped-decorator]
def _lower_guarded_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    function_type, argument_types, _ = signature.args
    compiled = function_type.dispatcher.overloads[tuple(argument_types)]
    context.add_linking_libs([compiled.library])
    context.declare_env_global(builder.module, _VERSION_SYMBOL)  # a global that callers inherit
    status, result = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, cgutils.unpack_tuple(builder, values[1])
    )
    with cgutils.if_unlikely(builder, status.is_error):
        holds_gil = cgutils.is_not_null(builder, _emit_pointer_call(builder, _GET_THREAD_STATE))
        with builder.if_then(holds_gil):
            context.call_conv.return_status_propagate(builder, status)
        _emit_warning(context, builder, status)
    return builder.select(status.is_error, values[2], result)


def _reject_stale_entries(cache_class: Any, get_library: Callable[[Any], Any]) -> None:
    """Make an entry that links another version of `cwfast.scalar` a cache miss.

    Unpickling such an entry imports `cwfast.scalar`, so this is in effect before it is rebuilt.
    """
    rebuild = cache_class.rebuild

    @wraps(rebuild)
    def rebuild_unless_stale(self: Any, target_context: Any, payload: Any) -> Any:
        _, _, (object_code, _) = get_library(payload)
        if _SCALAR_SYMBOL in object_code and _VERSION_SYMBOL.encode() not in object_code:
            return None
        return rebuild(self, target_context, payload)

    cache_class.rebuild = rebuild_unless_stale


def install_cache_check() -> None:
    """Have Numba recompile stale functions, and the separately cached wrappers of gufuncs."""
    _reject_stale_entries(caching.CompileResultCacheImpl, lambda payload: payload[0])
    _reject_stale_entries(caching.CodeLibraryCacheImpl, lambda payload: payload)
