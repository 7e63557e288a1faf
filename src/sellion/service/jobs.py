"""The work behind each route: from a form, through the library, to a reply. It runs on the worker threads."""

import base64
from dataclasses import asdict
from typing import Any

from PIL.Image import Image

from sellion import pictures
from sellion.batch import attempt
from sellion.errors import NoFaceError
from sellion.gallery.gallery import Gallery
from sellion.methods.template import Template
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.results import Comparison, Identification
from sellion.scans.scan import Scan
from sellion.service import forms, replies
from sellion.service.problems import problem_of
from sellion.service.uploads import Upload

_MAP_LIMIT_MM = 4.0


def inspect(recognizer: Recognizer, form: forms.InspectForm) -> replies.Inspection:
    with Upload(form.scan, form).subject() as subject:
        face = recognizer.register(subject)
    outcome = attempt(recognizer.extract, face)
    return replies.Inspection(
        **face.summary(),
        problem=problem_of(outcome, outcome.reason) if isinstance(outcome, NoFaceError) else None,
        picture=_data_url(pictures.face_picture(face)) if form.picture else None,
    )


def compare(recognizer: Recognizer, form: forms.CompareForm) -> replies.MappedDecision:
    a, face_a = _side(recognizer, Upload(form.a, form))
    b, face_b = _side(recognizer, Upload(form.b, form.reading_of_b()))
    difference = None
    if form.picture:
        picture = pictures.difference_picture(face_a, face_b, _MAP_LIMIT_MM)
        difference = replies.DifferenceMap(picture=_data_url(picture), limit_mm=_MAP_LIMIT_MM)
    return replies.MappedDecision(**_record(recognizer.compare(a, b, form.fmr)), difference=difference)


def identify(gallery: Gallery, form: forms.IdentifyForm) -> replies.Search:
    with Upload(form.scan, form).subject() as subject:
        return replies.Search(**_record(gallery.identify(subject, form.fpir, form.top)))


def enroll(gallery: Gallery, form: forms.EnrollForm) -> replies.Enrolled:
    with Upload(form.scan, form).subject() as subject:
        stored = gallery.enroll(form.person, subject, force=form.force)
    return replies.Enrolled(person=form.person, scans=stored, created=stored.created, frames=stored.frames)


def verify(gallery: Gallery, form: forms.VerifyForm) -> replies.Decision:
    with Upload(form.scan, form).subject() as subject:
        return replies.Decision(**_record(gallery.verify(form.person, subject, form.fmr)))


def delete(gallery: Gallery, form: forms.PersonForm) -> replies.Person:
    return replies.Person(person=form.person, scans=gallery.delete(form.person))


def people(gallery: Gallery) -> replies.People:
    return replies.People(people=[replies.Person(person=name, scans=n) for name, n in gallery.people().items()])


def _record(result: Comparison | Identification) -> dict[str, Any]:
    return asdict(result) | result.burst_record()


def _side(recognizer: Recognizer, upload: Upload) -> tuple[Template, Face]:
    """A burst's template, and a face that went into it."""
    with upload.subject() as subject:
        if isinstance(subject, Scan):
            return recognizer.extract(face := recognizer.register(subject)), face
        parts, frames = recognizer.parts(subject)
        return recognizer.merged(parts, frames), next(part.face for part in parts if part.face)


def _data_url(picture: Image) -> str:
    return "data:image/png;base64," + base64.b64encode(pictures.png_bytes(picture)).decode()
