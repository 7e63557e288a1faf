"""Keeps the result of each stage of a long run, under a key made of all that it depends on, so that the run resumes."""

import hashlib
import pickle
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sellion.batch import Progress

R = TypeVar("R")

_PACKAGE = Path(__file__).parents[1]


class Stages:
    """With no `folder`, nothing is kept. The folder holds pickles: use only one that is your own."""

    def __init__(self, folder: Path | None = None, progress: Progress | None = None) -> None:
        self._folder, self._progress = folder, progress
        self._known: dict[int, tuple[Any, str]] = {}  # each result, kept alive so that its id stays its own

    def run(self, stage: Callable[..., R], *inputs: Any) -> R:
        """`stage(*inputs, progress)`. An input is a number, a range, a file, a stage's result, or a list of such."""
        key = _digest(repr((stage.__name__, _code(stage.__module__), self._key(inputs))).encode())
        path = self._folder and self._folder / f"{stage.__name__}-{key[:16]}.pickle"
        if path and path.exists():
            result = pickle.loads(path.read_bytes())
        else:
            result = stage(*inputs, self._progress)
            if path:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.with_suffix(".partial").write_bytes(pickle.dumps(result))
                path.with_suffix(".partial").replace(path)
        for number, part in enumerate(result if isinstance(result, list | tuple) else [result]):
            self._known[id(part)] = part, f"{key} {number}"
        return result

    def _key(self, value: Any) -> str:
        if id(value) in self._known:
            return self._known[id(value)][1]
        if isinstance(value, list | tuple):
            return repr([self._key(part) for part in value])
        if isinstance(value, Path):
            return file_digest(value)
        if isinstance(value, int | range):
            return repr(value)
        raise TypeError(f"a {type(value).__name__} is no input for a stage")


def file_digest(path: Path) -> str:
    return _digest(path.read_bytes())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _code(module: str) -> list[str]:
    """The digests of one of Sellion's modules, and of all the others that it imports."""
    waiting, digests = [module.removeprefix("sellion.")], {}
    while waiting:
        path = _PACKAGE / f"{waiting.pop().replace('.', '/')}.py"
        if path not in digests and path.exists():
            digests[path] = file_digest(path)
            for source, names in re.findall(r"from sellion\.(\S+) import (.*)", path.read_text("utf-8")):
                waiting += [source, *(f"{source}.{name}" for name in names.split(", "))]
    return sorted(digests.values())
