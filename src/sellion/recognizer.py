"""The pipeline: scan, face, template, score, decision."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from sellion.batch import attempt
from sellion.errors import ModelError, NoFaceError, SellionError
from sellion.methods.choice import choose
from sellion.methods.template import FINGERPRINT_BYTES, Template
from sellion.model.model import Model, load
from sellion.model.parts import Thresholds
from sellion.registration.face import Face
from sellion.registration.fit import Fit, fit
from sellion.registration.quality import Quality, face_odds, require_recognisable, too_little_skin
from sellion.registration.register import register, register_by_landmarks
from sellion.registration.surface import Surface
from sellion.results import CLEARLY_OTHER_FMR, DEFAULT_FMR, SAME_BURST_FMR, Comparison
from sellion.scans.scan import Scan

Single = Scan | Face | Template
Subject = Single | Sequence[Single]  # a list is one person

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
        # Once glibc has freed a block this large, it keeps smaller ones for reuse: that saves 700 page faults a scan.
        np.empty(30 * 2**20, np.uint8)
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
            raise ModelError(f"{self.name} has no thresholds; use a method's default options, or only its scores")
        return self._thresholds

    def register(self, scan: Scan, landmarks: Mapping[str, ArrayLike] | None = None) -> Face:
        """Finds the face or, given three or more `landmarks`, starts from them."""
        if not isinstance(scan, Scan):
            raise TypeError(f"expected a Scan, not {type(scan).__name__}; read a file with sellion.read(path)")
        return register(self.model, scan) if landmarks is None else register_by_landmarks(self.model, scan, landmarks)

    def extract(self, subject: Subject) -> Template:
        """The template of a scan or face, or one for several of the same person."""
        if isinstance(subject, Template):
            if subject.fingerprint != self.fingerprint or len(subject.data) != 2 * self.method.width:
                raise ModelError(
                    "this template is from another model, method or release; extract it from the scan again"
                )
            return subject
        if isinstance(subject, Iterable) and not isinstance(subject, str | bytes | np.ndarray):
            return self.combine([attempt(self.extract, single) for single in subject])[0]
        face = subject if isinstance(subject, Face) else self.register(subject)
        if face.by_landmarks and face_odds(self.model.face_check, face.fit) < 0:
            raise NoFaceError("what the landmarks mark is too unlike a face to recognise; check them", "unusual")
        found = face.fit if face.fit.model is self.model.deformable else fit(self.model.deformable, face.fit.surface)
        template = self._encoded(found)
        if self._thresholds and found.inliers.mean() < _MOSTLY_SEEN:
            row = template.row[None]
            if self.method.scores(row, row)[0, 0] < self.threshold(_DECISIVE_FMR):
                raise too_little_skin(Quality.of(found))
        return template

    def rederive(self, surface: Surface) -> Template:
        """The template of a stored surface: the very one that `extract` gives for its face."""
        return self._encoded(fit(self.model.deformable, surface))

    def combine(self, frames: Sequence[Template | SellionError]) -> tuple[Template, list[int]]:
        """One template for a burst, and which frames are in it. Frames with no usable face are passed over."""
        errors = [frame for frame in frames if isinstance(frame, SellionError)]
        usable = {i: frame.row for i, frame in enumerate(frames) if isinstance(frame, Template)}
        for error in errors:
            if not isinstance(error, NoFaceError) or not usable:
                raise error
        if not usable:
            raise NoFaceError("the list holds no scan; give at least one")
        rows = np.array(list(usable.values()))
        sampled = rows[:: -(-len(rows) // 32)]
        scores = self.method.scores(sampled, rows)
        typical, agree = scores[np.median(scores, 1).argmax()], np.ones(len(rows), bool)
        if self._thresholds:
            if np.mean(typical < self.threshold(CLEARLY_OTHER_FMR)) > 1 / 3:
                raise NoFaceError(
                    "these scans don't show one person; give one person's scans at a time", "several_faces"
                )
            # A blend of two people would match both, so a frame in any doubt is left out.
            agree = typical >= min(self.threshold(SAME_BURST_FMR), typical.max())
        merged = self.method.merge(rows[agree], np.zeros(1, int))[0]
        return self._template(merged), np.array(list(usable))[agree].tolist()

    def scores(self, probes: Iterable[Subject], references: Iterable[Subject]) -> np.ndarray:
        """A matrix in which higher is more alike, and each cell depends on its own pair alone."""
        return self.method.scores(self._rows(probes), self._rows(references))

    def threshold(self, fmr: float = DEFAULT_FMR) -> float:
        """The score at a false match rate."""
        return self.thresholds.threshold(fmr)

    def compare(self, a: Subject, b: Subject, fmr: float = DEFAULT_FMR) -> Comparison:
        """Are these the same person?"""
        return self.decide(float(self.scores([a], [b])[0, 0]), fmr)

    def decide(self, score: float, fmr: float = DEFAULT_FMR) -> Comparison:
        return Comparison(score >= self.threshold(fmr), score, self.thresholds.fmr(score))

    def _encoded(self, found: Fit) -> Template:
        require_recognisable(found, max(self.model.least_coverage.item(), self.method.least_coverage))
        return self._template(self.method.encode(found))

    def _template(self, row: np.ndarray) -> Template:
        return Template(self.fingerprint, row.astype("<i2").tobytes())

    def _rows(self, subjects: Iterable[Subject]) -> np.ndarray:
        data = bytearray().join(self.extract(subject).data for subject in subjects)
        return np.frombuffer(data, "<i2").reshape(-1, self.method.width)
