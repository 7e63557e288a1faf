"""A whole model, and its file: a NumPy .npz archive with no pickle in it."""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_origin

import numpy as np

from sellion import __version__
from sellion.errors import ModelError
from sellion.model.migration import from_format_1
from sellion.model.parts import (
    Deformable,
    Depths,
    Eigenfaces,
    Embedding,
    Finder,
    Network,
    Reference,
    Thresholds,
    Variation,
)

FORMAT = 2
SHIPPED = Path(__file__).with_name("shipped.npz")
_MOST_BYTES = 2**30


@dataclass(frozen=True)
class MethodThresholds:
    default: Thresholds
    histogram: Thresholds
    pca: Thresholds


@dataclass(frozen=True)
class Model:
    """Everything that was learned. `load` and `train` give one; `Recognizer(model=...)` takes one."""

    finder: Finder
    deformable: Deformable
    variation: Variation  # for the simulator
    face_check: Network  # tells a face from other things, once fitted
    least_coverage: np.ndarray  # one number: it recognises no face with less skin in view
    sizes: np.ndarray  # the least and greatest face that it recognises, against the average adult
    reference: Reference
    depths: Depths
    whole_face: Eigenfaces  # for synthesis
    upper_face: Eigenfaces  # for recognition
    embedding: Embedding
    thresholds: MethodThresholds
    people: np.ndarray  # digests of the training people's names, so that an evaluation can warn of overlap
    recipe: np.ndarray  # one string: `provenance` as JSON
    file: bytes = field(default=b"", repr=False, metadata={"stored": False})

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the model") -> "Model":
        try:
            with np.load(io.BytesIO(data)) as archive:
                if sum(item.file_size for item in archive.zip.infolist()) > _MOST_BYTES:
                    raise ValueError("it unpacks to over 1 GB")
                if archive["format"] > FORMAT:
                    raise ModelError(f"{name} was made by a newer Sellion; upgrade to use it")
                return _assemble(cls, "", archive if archive["format"] == FORMAT else from_format_1(archive), file=data)
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ModelError(f"{name} is not a Sellion model, or is damaged; make one with `sellion train`") from error

    def sealed(self) -> "Model":
        """This model as its file will hold it."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for key, array in [("format", np.array(FORMAT)), *_flatten(self)]:
                # The members have a fixed date, so that equal models are equal files.
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w") as out:
                    np.lib.format.write_array(out, array)
        return Model.from_bytes(buffer.getvalue())

    def save(self, path: str | os.PathLike[str]) -> None:
        partial = Path(f"{path}.partial")
        partial.touch(0o600)  # it holds averages of its training faces
        partial.write_bytes(self.file)
        partial.replace(path)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.file).hexdigest()[:16]

    @property
    def provenance(self) -> dict[str, Any]:
        """The version, seed, settings and sources' hashes that made it. A model of format 1 records none."""
        return json.loads(self.recipe.item())

    def was_trained_on(self, person: str) -> bool:
        return bool(name_digest(person) in self.people)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (Model.from_bytes, (self.file,)) if self.file else super().__reduce_ex__(protocol)


def recipe_of(seed: int, settings: Mapping[str, Any], sources: Mapping[str, str]) -> np.ndarray:
    return np.array(json.dumps({"version": __version__, "seed": seed, "settings": settings, "sources": sources}))


def name_digest(person: str) -> np.uint32:
    return np.uint32(int.from_bytes(hashlib.sha256(person.encode()).digest()[:4]))


def load(source: "str | os.PathLike[str] | Model | None" = None) -> Model:
    """The model at a path, or the shipped one."""
    if isinstance(source, Model):
        return source
    if source is None:
        return _shipped()
    try:
        return Model.from_bytes(Path(source).read_bytes(), str(source))
    except OSError as error:
        raise ModelError(f"{source}: {error.strerror}; give a file that `sellion train` wrote") from error


@cache
def _shipped() -> Model:
    return load(SHIPPED)


def _stored_fields(part: Any) -> list[Field[Any]]:
    return [item for item in fields(part) if item.metadata.get("stored", True)]


def _flatten(part: Any, key: str = "", floats: type = np.float32) -> Iterator[tuple[str, np.ndarray]]:
    if is_dataclass(part):
        for item in _stored_fields(part):
            name = f"{key}.{item.name}".lstrip(".")
            yield from _flatten(getattr(part, item.name), name, item.metadata.get("floats", np.float32))
    elif isinstance(part, tuple):
        for number, array in enumerate(part):
            yield from _flatten(array, f"{key}.{number}", floats)
    else:
        yield key, part.astype(floats) if part.dtype.kind == "f" else part


def _widened(array: np.ndarray) -> np.ndarray:
    return np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")


def _assemble(kind: Any, prefix: str, archive: Mapping[str, np.ndarray], **values: Any) -> Any:
    for item in _stored_fields(kind):
        key = prefix + item.name
        if is_dataclass(item.type):
            values[item.name] = _assemble(item.type, key + ".", archive)
        elif get_origin(item.type) is tuple:
            count = max(sum(name.startswith(key + ".") for name in archive), 1)
            values[item.name] = tuple(_widened(archive[f"{key}.{number}"]) for number in range(count))
        else:
            values[item.name] = _widened(archive[key])
    if "triangles" in values:  # the kernels don't check their indices
        triangles, count = values["triangles"], len(values["vertices" if "vertices" in values else "mean"])
        if triangles.shape[1:] != (3,) or triangles.min() < 0 or triangles.max() >= count:
            raise ValueError("triangles out of range")
    return kind(**values)
