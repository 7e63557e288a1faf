"""The one decorator that compiles kernels.

Numba's cache watches only a kernel's own file, so a kernel calls no kernel from another file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would let isnan miss the holes in a scan.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # no kernel is passed as a value, so that wrapper would only cost compiling time


def kernel(function: F) -> F:
    """Compiles on first call, releases the GIL, and caches on disk wherever a folder is writable."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))
