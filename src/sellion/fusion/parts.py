"""Sorts out a list of one person's scans: what is fused, what stands alone, and what is left out and why."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeGuard

import numpy as np

from sellion.batch import attempt
from sellion.errors import NoFaceError, SellionError
from sellion.fusion.burst import Burst, require_one_person
from sellion.fusion.likeness import Likeness, likeness
from sellion.methods.method import Method
from sellion.methods.template import Template
from sellion.model.model import Model
from sellion.model.parts import Thresholds
from sellion.registration.face import Face
from sellion.results import Frames

_SAMPLED = 32  # parts, among which the most typical is sought


@dataclass(frozen=True)
class Part:
    template: Template
    face: Face | None  # unless only the template was given

    @property
    def frames(self) -> int:
        return self.template.frames.used if self.template.frames else 1


class Omissions:
    """The frames of a burst that are not used."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._errors: dict[str, NoFaceError] = {}

    def add(self, error: SellionError, frames: int = 1) -> None:
        """Only a frame with no usable face is passed over."""
        if not isinstance(error, NoFaceError):
            raise error
        self.counts[error.reason] += frames
        self._errors.setdefault(error.reason, error)

    def beside(self, used: int) -> Frames:
        return Frames(used, dict(+self.counts))

    def refusal(self) -> NoFaceError:
        """For a burst of which nothing is left: the commonest cause, unless that says nothing."""
        if not self._errors:
            return NoFaceError("the list holds no scan; give at least one")
        reason = max(self._errors, key=lambda reason: self.counts[reason] / (10 if reason == "no_face" else 1))
        error = self._errors[reason]
        return (
            NoFaceError(f"{error} ({self.beside(0)})", reason).mended_by(*error.options)
            if self.counts.total() > 1
            else error
        )


def is_several(subject: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(subject, Iterable) and not isinstance(subject, str | bytes | np.ndarray)


def fuse(model: Model, subjects: Iterable[Any], alone: Callable[[Any], None], omissions: Omissions) -> Face | None:
    """The one face of the depth frames among `subjects`. Each of the rest is given to `alone`."""
    burst = Burst(model)
    for subject in subjects:
        if error := attempt(burst.add if burst.takes(subject) else alone, subject):
            omissions.add(error)
    if not len(burst):
        return None
    face = attempt(Burst.face, burst)
    if isinstance(face, SellionError):
        if getattr(face, "reason", None) == "several_faces":
            raise face
        omissions.add(face, len(burst))
        return None
    assert face.frames
    if omissions.counts["several_faces"] + omissions.counts["bystander"] > face.frames.used:
        raise NoFaceError(
            "in most of these frames it is unclear who the subject is; scan one person alone", "several_faces"
        )
    omissions.counts.update(face.frames.unused)
    return replace(face, frames=omissions.beside(face.frames.used))


def agreeing(method: Method, thresholds: Thresholds, parts: Sequence[Part], omissions: Omissions) -> list[Part]:
    """Those that show the same person as the most typical one. Raises NoFaceError if too many show another."""
    rows, frames = np.array([part.template.row for part in parts]), np.array([part.frames for part in parts])
    sampled = rows[:: -(-len(rows) // _SAMPLED)]
    scores = method.scores(sampled, np.repeat(rows, frames, 0))
    typical = sampled[np.median(scores, 1).argmax()]
    verdicts = np.array(
        [Likeness.SAME if (row == typical).all() else likeness(method, thresholds, typical, row) for row in rows]
    )
    same, unlike, other = (
        int(frames[verdicts == verdict].sum()) for verdict in (Likeness.SAME, Likeness.UNLIKE, Likeness.OTHER)
    )
    require_one_person(same + unlike, other)
    omissions.counts.update(someone_else=other, unlike=unlike)
    return [part for part, verdict in zip(parts, verdicts, strict=True) if verdict is Likeness.SAME]
