"""The one place that sets how kernels are compiled."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from covary._numba.linking import Dispatcher

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math flag but "nnan" and "ninf": NaN means a missing value here.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL, so threads can share the work."""
    return _compiled(function, no_cfunc_wrapper=True)


def subroutine(function: F) -> F:
    """A kernel that only other kernels call. It allocates nothing, so it can skip counting references to arrays."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def inline_subroutine(function: F) -> F:
    """For short ones that every row reaches: numba passes each array as seven words, which costs more than the work."""
    return _compiled(function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def section(function: F) -> F:
    """A named part of its one caller, which numba merges in before it finds the types."""
    return _compiled(function, _nrt=False, inline="always")


def entry_point(function: F) -> F:
    """A `subroutine` that Python calls, always with the same types: finding them again costs more than a row's work."""
    dispatcher: Any = _compiled(function, _nrt=False, no_cfunc_wrapper=True)
    compiled: list[Callable[..., Any]] = []

    def call(*arguments: object) -> Any:
        if not compiled:
            compiled.append(dispatcher.compile(tuple(map(numba.typeof, arguments))))
        return compiled[0](*arguments)

    cast(Any, call).dispatcher = dispatcher
    return cast(F, call)


def is_cached(entry: Any) -> bool:
    """Whether an `entry_point` has been compiled before."""
    return bool(entry.dispatcher.cached_signatures())


def announce_compiling(say: Callable[[str], None]) -> None:
    """Explain the wait, once, if any kernel has to be compiled."""

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: object) -> None:
            if not self.said:
                self.said = True
                say("compiling the kernels that this needs, in up to half a minute; they are kept for next time")

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Announcer())


def _compiled(function: F, **options: Any) -> F:
    # numba files its cache under this name, and by itself would miss a change in a kernel that another file holds.
    named = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, function.__closure__)
    named.__qualname__ = f"{function.__qualname__}_{len(options)}{_digest(function.__module__)}"
    return cast(F, Dispatcher(named, **_OPTIONS, **options))


@cache
def _digest(module: str) -> str:
    """Of a module's source and that of the modules it takes names from."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = [name.decode() for name in re.findall(rb"^from (covary\w*\.[\w.]+) import", source, re.MULTILINE)]
    inherited = "".join(_digest(name) for name in imported if not hasattr(sys.modules[name], "__path__"))
    return hashlib.sha256(source + inherited.encode()).hexdigest()[:12]
