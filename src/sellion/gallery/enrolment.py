"""From scans to what a gallery stores of them, and the checks that keep one person under one name."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sellion.batch import attempt
from sellion.fusion.parts import is_several
from sellion.gallery.records import Records, ScanRecord, TemplateRecord
from sellion.gallery.refusals import ConflictError
from sellion.methods.index import Index
from sellion.methods.template import Template
from sellion.model.parts import LOWEST_FMR
from sellion.recognizer import Recognizer, Subject
from sellion.registration.face import Face
from sellion.registration.fit import fit
from sellion.registration.quality import Quality
from sellion.registration.surface import Surface
from sellion.results import DEFAULT_FPIR, Frames, search_fmr

MOST_SCANS = 8  # stored of one list of meshes or clouds


@dataclass(frozen=True)
class Capture:
    """The slow part of enrolling one face, done: small enough to come back from a cluster."""

    digest: bytes = field(repr=False)
    surface: bytes = field(repr=False)
    template: Template


@dataclass(frozen=True)
class Captures:
    """What is stored of one subject."""

    each: list[Capture]
    frames: Frames | None = None


def captures_of(recognizer: Recognizer, subject: Subject | Capture | Captures) -> Captures:
    """Of several scans: the face that their depth frames are fused into, and the best few of the rest."""
    subject = Captures([subject]) if isinstance(subject, Capture) else subject
    if isinstance(subject, Captures):
        for capture in subject.each:
            recognizer.extract(capture.template)  # refuses another model's
        return subject
    singles: Iterable[Any] = subject if is_several(subject) else [subject]
    parts, frames = recognizer.parts(singles)
    faces = [part.face for part in parts if part.face]
    if len(faces) < len(parts):
        raise TypeError("a gallery stores faces, which a Template does not hold; give the Scan or the Face")
    ranked = sorted(zip(faces, parts, strict=True), key=lambda pair: -_quality_score(pair[0]))
    distinct = {_digest(face): (face, part.template) for face, part in ranked}
    best = [Capture(digest, face.fit.surface.to_bytes(), template) for digest, (face, template) in distinct.items()]
    return Captures(best[:MOST_SCANS], frames if is_several(subject) else getattr(subject, "frames", None))


def _digest(face: Face) -> bytes:
    """Of the points rather than the surface, which another model's face finder would cut differently."""
    return hashlib.sha256(np.ascontiguousarray((face.scan.original or face.scan).points).data).digest()[:16]


def _quality_score(face: Face) -> float:
    return face.quality.coverage / (1 + face.quality.fit_mm)


def quality_of(recognizer: Recognizer, stored: ScanRecord) -> Quality | None:
    """None for a damaged scan."""
    surface = attempt(Surface.from_bytes, stored.surface or b"")
    return Quality.of(fit(recognizer.model.deformable, surface)) if isinstance(surface, Surface) else None


def search_threshold(recognizer: Recognizer, people: int, fpir: float = DEFAULT_FPIR) -> float:
    return recognizer.threshold(max(search_fmr(people, fpir), LOWEST_FMR))


def refuse_conflict(recognizer: Recognizer, index: Index, records: Records, name: str, probe: np.ndarray) -> None:
    """A face that is added to a name passes as that person from then on, so it must pass already."""
    person = records.find(name)
    for best, score in index.search(probe, 1):
        if best != person and score >= search_threshold(recognizer, len(index)):
            raise _conflict(f"this face is already enrolled as {records.label(best)!r}")
    if person is not None and person not in index:
        raise _conflict(f"no stored scan of {name!r} is whole and usable, so nothing shows that this is their face")
    if person is not None and not index.verify(probe, person) >= recognizer.threshold():
        raise _conflict(f"this is not the face that is enrolled as {name!r}, or is too poor a scan to show it")


def _conflict(cause: str) -> ConflictError:
    return ConflictError(f"{cause}; check the name, or force the enrolment").mended_by("force")


def add(records: Records, name: str, captures: Sequence[Capture]) -> dict[int, int]:
    """Returns each new scan's id and person."""
    numbered = dict(enumerate(captures, records.serial + 1))
    if (person := records.find(name)) is None:
        person = records.serial + 1
        records.add_people({person: name})
    now = int(time.time())
    records.add_scans([ScanRecord(person, scan, new.digest, new.surface, now) for scan, new in numbered.items()])
    records.add_templates(
        TemplateRecord(person, scan, new.template.fingerprint, new.template.data) for scan, new in numbered.items()
    )
    return dict.fromkeys(numbered, person)
