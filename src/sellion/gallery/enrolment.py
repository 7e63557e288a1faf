"""From scans to what a gallery stores of them, and the checks that keep one person under one name."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from sellion.batch import attempt
from sellion.errors import SellionError
from sellion.gallery.records import Records, ScanRecord, TemplateRecord
from sellion.gallery.refusals import ConflictError
from sellion.methods.index import Index
from sellion.methods.template import Template
from sellion.model.parts import LOWEST_FMR
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.results import CLEARLY_OTHER_FMR, DEFAULT_FPIR, search_fmr
from sellion.scans.scan import Scan

MOST_FRAMES = 8  # stored of one burst
_INSIST = "check the name, or insist with --force (force=True in Python)"


@dataclass(frozen=True)
class Capture:
    """The slow part of enrolling one scan, done: small enough to come back from a cluster."""

    digest: bytes = field(repr=False)
    surface: bytes = field(repr=False)
    template: Template
    quality: float  # ranks the frames of a burst


Frame = Scan | Face | Capture | SellionError  # an error stands for a frame that failed


def capture(recognizer: Recognizer, frame: Frame) -> Capture:
    if isinstance(frame, SellionError):
        raise frame
    if isinstance(frame, Capture):
        recognizer.extract(frame.template)  # refuses another model's
        return frame
    face = frame if isinstance(frame, Face) else recognizer.register(frame)
    # The points rather than the surface, which another model's face finder would cut differently.
    digest = hashlib.sha256(np.ascontiguousarray(face.scan.points).data).digest()[:16]
    quality = face.quality.coverage / (1 + face.quality.fit_mm)
    return Capture(digest, face.fit.surface.to_bytes(), recognizer.extract(face), quality)


def best_captures(recognizer: Recognizer, subject: Frame | Sequence[Frame]) -> list[Capture]:
    """The best few distinct frames among those that show the burst's one person."""
    if not isinstance(subject, Iterable) or isinstance(subject, str | bytes | np.ndarray):
        return [capture(recognizer, subject)]
    frames = [attempt(partial(capture, recognizer), frame) for frame in subject]
    _, kept = recognizer.combine([frame.template if isinstance(frame, Capture) else frame for frame in frames])
    distinct = {frame.digest: frame for i in kept if isinstance(frame := frames[i], Capture)}
    return sorted(distinct.values(), key=lambda frame: -frame.quality)[:MOST_FRAMES]


def search_threshold(recognizer: Recognizer, people: int, fpir: float = DEFAULT_FPIR) -> float:
    return recognizer.threshold(max(search_fmr(people, fpir), LOWEST_FMR))


def refuse_conflict(recognizer: Recognizer, index: Index, records: Records, name: str, probe: np.ndarray) -> None:
    person, floor = records.find(name), recognizer.threshold(CLEARLY_OTHER_FMR)
    for best, score in index.search(probe, 1):
        if best != person and score >= search_threshold(recognizer, len(index)):
            raise ConflictError(f"this face is already enrolled as {records.names([best])[best]!r}; {_INSIST}")
    if person is not None and person in index and index.verify(probe, person) < floor:
        raise ConflictError(f"this is not the face that is enrolled as {name!r}; {_INSIST}")


def add(records: Records, name: str, captures: Sequence[Capture]) -> None:
    numbered = dict(enumerate(captures, records.serial + 1))
    if (person := records.find(name)) is None:
        person = records.serial + 1
        records.add_people({person: name})
    records.add_scans([ScanRecord(person, scan, new.digest, new.surface) for scan, new in numbered.items()])
    records.add_templates(
        TemplateRecord(person, scan, new.template.fingerprint, new.template.data) for scan, new in numbered.items()
    )
