"""The one decorator that compiles kernels.

Numba's cache watches only a kernel's own file, so a kernel calls no kernel from another file.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would let isnan miss the holes in a scan.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
_OPTIONS["no_cfunc_wrapper"] = True  # no kernel is passed as a value, so that wrapper would only cost compiling time
_folders: set[str] = set()


def kernel(function: F) -> F:
    """Compiles on first call, releases the GIL, and caches on disk wherever a folder is writable."""
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return cast(F, numba.njit(**_OPTIONS)(function))
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves the plain function
        _folders.add(compiled.stats.cache_path)
    return cast(F, compiled)


def is_cache_new() -> bool:
    """Whether the kernels imported so far have a cache, and it holds nothing, not even from an earlier release."""
    return bool(_folders) and not any(any(Path(folder).glob("*.nbc")) for folder in tuple(_folders))
