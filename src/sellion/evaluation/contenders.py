"""Sorts out what `evaluate` was asked to measure: Sellion's methods under each model, and the user's functions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from sellion.errors import DatasetError
from sellion.model.model import Model, load
from sellion.recognizer import Recognizer
from sellion.registration.face import Face

Embed = Callable[[Face], ArrayLike | None]
Contender = str | Recognizer | Embed
ModelSource = str | os.PathLike[str] | Model | None

SHIPPED = "shipped"  # among several models' paths, the one that comes with Sellion


@dataclass(frozen=True)
class Contenders:
    order: list[str]
    recognizers: dict[str, Recognizer]
    functions: dict[str, Embed]
    model: Model  # the first, which finds the faces that functions are given

    @classmethod
    def of(
        cls,
        methods: Contender | Iterable[Contender] | Mapping[str, Contender],
        models: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource],
    ) -> "Contenders":
        loaded = _models(models)
        found: list[tuple[str, Recognizer | Embed]] = []
        for name, method in _named(methods):
            if isinstance(method, str):
                labels = (name if len(loaded) == 1 else f"{name} ({label})" for label in loaded)
                found += list(zip(labels, (Recognizer(method, model) for model in loaded.values()), strict=True))
            else:
                found.append((name, method))
        require_distinct([name for name, _ in found])
        recognizers = {name: each for name, each in found if isinstance(each, Recognizer)}
        functions = {name: each for name, each in found if not isinstance(each, Recognizer)}
        return cls([name for name, _ in found], recognizers, functions, next(iter(loaded.values())))


def require_distinct(names: list[str]) -> None:
    if twice := [name for name in names if names.count(name) > 1]:
        raise DatasetError(f"the name {twice[0]!r} is taken; give each its own, as in NAME=FILE or a mapping")


def _named(methods: Contender | Iterable[Contender] | Mapping[str, Contender]) -> list[tuple[str, Contender]]:
    if isinstance(methods, Mapping):
        named = list(methods.items())
    else:
        given = [methods] if isinstance(methods, str) or not isinstance(methods, Iterable) else dict.fromkeys(methods)
        named = [(_name_of(method), method) for method in given]
    for name, method in named:
        if not isinstance(name, str) or not (isinstance(method, str | Recognizer) or callable(method)):
            raise TypeError(
                f"a method is a name such as 'pca', a Recognizer, or a function from a Face to a vector; got {name!r}:"
                f" {type(method).__name__}. Give files or arrays as scores=, distances= or embeddings="
            )
    return named


def _name_of(method: Contender) -> str:
    if isinstance(method, str | Recognizer):
        return method if isinstance(method, str) else method.name
    return getattr(method, "__name__", type(method).__name__)


def _models(given: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource]) -> dict[str, Model]:
    if isinstance(given, Mapping):
        named = dict(given)
    else:
        sources = list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]
        labels = [_label(source) for source in sources]
        if len(set(labels)) < len(labels):  # as a/model.npz and b/model.npz
            labels = [
                label if isinstance(each, Model | None) else str(each)
                for label, each in zip(labels, sources, strict=True)
            ]
        named = dict(zip(labels, sources, strict=True))
    return {label: load(None if _is_shipped(each) else each) for label, each in (named or {SHIPPED: None}).items()}


def _label(source: ModelSource) -> str:
    return source.fingerprint if isinstance(source, Model) else SHIPPED if source is None else Path(source).stem


def _is_shipped(source: ModelSource) -> bool:
    return not isinstance(source, Model) and str(source) == SHIPPED and not Path(SHIPPED).is_file()
