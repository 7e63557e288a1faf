"""Picks a method by its name and options, such as "histogram:bins=6,metric=euclidean"."""

from dataclasses import MISSING, fields, replace
from typing import Any, get_args

from sellion.methods.default import Default
from sellion.methods.histogram import PUBLISHED, Histogram
from sellion.methods.method import Method
from sellion.methods.pca import Pca
from sellion.model.model import Model
from sellion.model.parts import Thresholds


def choose(name: str, model: Model) -> tuple[Method, Thresholds | None]:
    """The method, and its thresholds. Only a method's default options have any."""
    base, _, options = name.partition(":")
    methods: dict[str, Any] = {
        "default": Default(model.embedding),
        "histogram": Histogram(model.depths),
        "pca": Pca(model.reference, model.upper_face),
    }
    if base not in methods:
        raise ValueError(f"there is no method {base!r}; choose one of {', '.join(methods)}")
    method = methods[base]
    kinds = {field.name: field.type for field in fields(method) if field.default is not MISSING and not field.metadata}
    changes = {}
    if "published" in options.split(","):
        if base != "histogram":
            raise ValueError("pca is as published under a model from `sellion train --published`; give that model")
        options = options.replace("published", PUBLISHED)
    for option in filter(None, options.split(",")):
        key, _, text = option.strip().partition("=")
        if key not in kinds:
            raise ValueError(f"the {base} method has no option {key!r}; it has: {', '.join(kinds) or 'none'}")
        changes[key] = _value(key, text, kinds[key])
    changed = any(value != getattr(method, key) for key, value in changes.items())
    return replace(method, **changes), None if changed else getattr(model.thresholds, base)


def _value(key: str, text: str, kind: Any) -> Any:
    if kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            raise ValueError(f"{key} must be a number, not {text!r}") from None
    words = {"yes": True, "no": False} if kind is bool else {word: word for word in get_args(kind)}
    if text not in words:
        raise ValueError(f"{key} must be one of {', '.join(words)}, not {text!r}")
    return words[text]
