"""The pipeline: scan, face, template, score, decision."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sellion.batch import attempt
from sellion.errors import ModelError, NoFaceError, ScanError
from sellion.fusion.parts import Omissions, Part, agreeing, fuse, is_several
from sellion.methods.choice import choose
from sellion.methods.template import FINGERPRINT_BYTES, Template
from sellion.model.model import Model, load
from sellion.model.parts import Thresholds
from sellion.registration.face import Face
from sellion.registration.fit import Fit, fit
from sellion.registration.quality import Quality, face_odds, require_plausible, require_recognisable, too_little_skin
from sellion.registration.register import all_faces, register, register_by_landmarks
from sellion.registration.surface import Surface
from sellion.results import DEFAULT_FMR, Comparison, Frames
from sellion.scans.scan import Scan

Single = Scan | Face | Template
Subject = Single | Iterable[Single]  # several are one person

EXTRACTOR = 1  # raise this with any change to the code that turns a surface into a template
# A mostly hidden face that can't match even itself at this rate would seldom match its owner's other scans.
_MOSTLY_SEEN, _DECISIVE_FMR = 0.5, 1e-6


class Recognizer:
    """Finds faces and compares them. It keeps no state, so threads may share it.

    Args:
        method: "default", "histogram" or "pca". Options follow a colon: "histogram:bins=6,metric=euclidean".
        model: a model that `train` made, or its path; by default the shipped one.
    """

    def __init__(self, method: str = "default", model: str | os.PathLike[str] | Model | None = None) -> None:
        self.name = method
        self.model = load(model)
        self.method, self._thresholds = choose(method, self.model)

    @cached_property
    def fingerprint(self) -> bytes:
        """Of the model, method and extractor. Templates with different ones are never compared."""
        return hashlib.sha256(f"{self.model.fingerprint} {self.name} {EXTRACTOR}".encode()).digest()[:FINGERPRINT_BYTES]

    @property
    def thresholds(self) -> Thresholds:
        if self._thresholds is None:
            raise ModelError(
                f"{self.name} has no thresholds; use a method's default options, or only its scores, from `evaluate`"
            )
        return self._thresholds

    def register(self, scan: Scan | Iterable[Scan], landmarks: Mapping[str, ArrayLike] | None = None) -> Face:
        """Finds the face or, given its nose tip or three other `landmarks`, starts from them. A burst is fused."""
        if isinstance(scan, Scan):
            return (
                register(self.model, scan) if landmarks is None else register_by_landmarks(self.model, scan, landmarks)
            )
        if not is_several(scan):
            raise _not_a_scan(scan)
        if landmarks is not None:
            raise NoFaceError("landmarks mark one scan, not a burst; give one frame, or leave them out")

        omissions = Omissions()
        if not (face := fuse(self.model, scan, _refuse_to_fuse, omissions)):
            raise omissions.refusal()
        return face

    def faces(self, scan: Scan) -> list[Face]:
        """Every face in view. In a depth image, the nearest comes first."""
        if not isinstance(scan, Scan):
            raise _not_a_scan(scan)
        return all_faces(self.model, scan)

    def extract(self, subject: Subject) -> Template:
        """The template of a scan or face, or one for several of the same person."""
        if isinstance(subject, Template):
            if subject.fingerprint != self.fingerprint or len(subject.data) != 2 * self.method.width:
                raise ModelError(
                    "this template is from another model, method or release; extract it from the scan again"
                )
            return subject
        if is_several(subject):
            return self.merged(*self.parts(subject))
        if self.method.finds_face and isinstance(subject, Scan | Face):
            scan = subject if isinstance(subject, Scan) else subject.scan
            return replace(self._template(self.method.encode_scan(scan)), frames=getattr(subject, "frames", None))
        face = self._face(subject)
        if face.by_landmarks and face_odds(self.model.face_check, face.fit) < 0:
            raise NoFaceError("what the landmarks mark is too unlike a face to recognise; check them", "unusual")
        found = face.fit if face.fit.model is self.model.deformable else fit(self.model.deformable, face.fit.surface)
        face.require_in_range()
        template = self._encoded(found)
        require_plausible(found, self.model.sizes, face.scan, face.unit)
        if self._thresholds and found.coverage < _MOSTLY_SEEN:
            row = template.row[None]
            if self.method.scores(row, row)[0, 0] < self.threshold(_DECISIVE_FMR):
                raise too_little_skin(Quality.of(found))
        return replace(template, frames=face.frames)

    def parts(self, subjects: Iterable[Single]) -> tuple[list[Part], Frames]:
        """What is usable of one person's scans: their depth frames fused, and each of the rest by itself."""
        parts: list[Part] = []

        def alone(single: Single) -> None:
            if is_several(single):
                parts.extend(self.parts(single)[0])
            else:
                face = None if isinstance(single, Template) or self.method.finds_face else self._face(single)
                parts.append(Part(self.extract(face or single), face))

        omissions = Omissions()
        if self.method.finds_face:  # fusing would bring in the face finder
            for single in subjects:
                if error := attempt(alone, single):
                    omissions.add(error)
        elif (face := fuse(self.model, subjects, alone, omissions)) and (error := attempt(alone, face)):
            omissions.add(error, face.frames.used if face.frames else 1)
        if not parts:
            raise omissions.refusal()
        if self._thresholds:
            parts = agreeing(self.method, self._thresholds, parts, omissions)
        return parts, omissions.beside(sum(part.frames for part in parts))

    def merged(self, parts: Sequence[Part], frames: Frames) -> Template:
        rows = np.array([part.template.row for part in parts])
        return replace(self._template(self.method.merge(rows, np.zeros(1, int))[0]), frames=frames)

    def rederive(self, surface: Surface) -> Template:
        """The template of a stored surface: the very one that `extract` gives for its face."""
        return self._encoded(fit(self.model.deformable, surface))

    def scores(self, probes: Iterable[Subject], references: Iterable[Subject]) -> np.ndarray:
        """A matrix in which higher is more alike, and each cell depends on its own pair alone."""
        return self.method.scores(self._rows(probes), self._rows(references))

    def threshold(self, fmr: float = DEFAULT_FMR) -> float:
        """The score at a false match rate."""
        return self.thresholds.threshold(fmr)

    def compare(self, a: Subject, b: Subject, fmr: float = DEFAULT_FMR) -> Comparison:
        """Are these the same person?"""
        a, b = self.extract(a), self.extract(b)
        return self.decide(float(self.scores([a], [b])[0, 0]), fmr).of(a.frames, b.frames)

    def decide(self, score: float, fmr: float = DEFAULT_FMR) -> Comparison:
        threshold = self.threshold(fmr)
        return Comparison(score >= threshold, score, self.thresholds.fmr_bound(score), threshold)

    def _face(self, single: Any) -> Face:
        return single if isinstance(single, Face) else self.register(single)

    def _encoded(self, found: Fit) -> Template:
        if not found.surface.has_scale and not self.method.by_shape:
            raise NoFaceError(
                "this method or model needs a face's true size; use the default method, or give the scan's unit",
                "no_scale",
            ).mended_by("unit")
        require_recognisable(found, max(self.model.least_coverage.item(), self.method.least_coverage))
        return self._template(self.method.encode(found))

    def _template(self, row: np.ndarray) -> Template:
        return Template(self.fingerprint, row.astype("<i2").tobytes())

    def _rows(self, subjects: Iterable[Subject]) -> np.ndarray:
        data = bytearray().join(self.extract(subject).data for subject in subjects)
        return np.frombuffer(data, "<i2").reshape(-1, self.method.width)


def _not_a_scan(given: object) -> TypeError:
    remedy = "make scans of arrays with sellion.Scan, Scan.from_depth or sellion.frames"
    remedy = remedy if isinstance(given, np.ndarray) else "read a file with sellion.read(path)"
    return TypeError(f"expected a Scan, not {type(given).__name__}; {remedy}")


def _refuse_to_fuse(given: object) -> None:
    if not isinstance(given, Scan | Face):
        raise _not_a_scan(given)
    raise ScanError("only depth frames can be fused into one face; give each mesh or cloud alone")
