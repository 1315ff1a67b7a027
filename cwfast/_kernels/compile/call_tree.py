"""Which helpers a kernel calls, and one compilation of each for all kernels.

Left to itself, Numba compiles a helper again for each kind of caller and for each constant that it
is passed. So a kernel is compiled from a copy in which a helper's name leads to one dispatcher.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, TypeGuard

import numba

Function = Callable[..., Any]

HELPERS: dict[Function, dict[str, Any]] = {}  # with Numba's options for each
SPLICED: set[Function] = set()
_compiled: set[Function] = set()


def _is_helper(value: Any) -> TypeGuard[Function]:
    return isinstance(value, FunctionType) and value in HELPERS


@cache
def helpers_of(function: Function) -> frozenset[Function]:
    """Return the helpers that a function names, directly or not."""
    found: set[Function] = set()
    unread = [function]
    while unread:
        caller = unread.pop()
        new = set(filter(_is_helper, map(caller.__globals__.get, caller.__code__.co_names))) - found
        found |= new
        unread += new
    return frozenset(found)


class _Globals(dict[str, Any]):
    """Stand-ins are made when they are looked up, so a kernel from the cache needs none."""

    stand_in: Callable[[Function], Any]

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        return self.stand_in(value) if _is_helper(value) else value


def relinked(function: Function, stand_in: Callable[[Function], Any]) -> FunctionType:
    """Copy a function, so that it calls a stand-in for each of its helpers."""
    names = _Globals(function.__globals__)
    names.stand_in = stand_in
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


@cache
def dispatcher_of(helper: Function, may_splice: bool) -> Any:
    options = {"forceinline": False, "no_cpython_wrapper": True} | HELPERS[helper]
    if helper in SPLICED:
        options |= {"inline": "always"} if may_splice else {"forceinline": True}
    dispatcher = numba.njit(**options)(relinked(helper, lambda f: dispatcher_of(f, True)))
    compile_for = dispatcher.compile

    def compile_for_any_values(kinds: tuple[Any, ...]) -> Any:
        result = compile_for(tuple(map(numba.types.unliteral, kinds)))
        _compiled.add(helper)
        return result

    dispatcher.compile = compile_for_any_values
    return dispatcher


def linked_kernel(kernel: Function) -> FunctionType:
    """A kernel counts references to arrays, so splicing into one is left to its own file."""
    return relinked(
        kernel, lambda f: dispatcher_of(f, f not in SPLICED or f.__module__ == kernel.__module__)
    )


def share_compiled(kernel: Function) -> float:
    """Return how far this process has got with a kernel, which itself counts as the last fifth."""
    helpers = helpers_of(kernel) - SPLICED
    return 0.8 * len(helpers & _compiled) / max(len(helpers), 1)
