"""The work behind each route: from a form, through the library, to a reply. It runs on the worker threads."""

import base64
from dataclasses import asdict

from PIL.Image import Image

from sellion import pictures
from sellion.batch import attempt
from sellion.errors import NoFaceError
from sellion.gallery.gallery import Gallery
from sellion.methods.template import Template
from sellion.recognizer import Recognizer
from sellion.scans.scan import Scan
from sellion.service import forms, replies
from sellion.service.problems import problem_of
from sellion.service.uploads import Burst

_MAP_LIMIT_MM = 4.0


def inspect(recognizer: Recognizer, form: forms.InspectForm) -> replies.Inspection:
    burst = Burst(form.scan, form)
    with burst.subject():
        face = recognizer.register(burst.scans[0])
    outcome = attempt(recognizer.extract, face)
    return replies.Inspection(
        **face.summary(),
        problem=problem_of(outcome, outcome.reason) if isinstance(outcome, NoFaceError) else None,
        picture=_data_url(pictures.face_picture(face)) if form.picture else None,
    )


def compare(recognizer: Recognizer, form: forms.CompareForm) -> replies.MappedDecision:
    a, scan_a = _side(recognizer, Burst(form.a, form))
    b, scan_b = _side(recognizer, Burst(form.b, form.reading_of_b()))
    difference = None
    if form.picture:
        picture = pictures.difference_picture(recognizer.register(scan_a), recognizer.register(scan_b), _MAP_LIMIT_MM)
        difference = replies.DifferenceMap(picture=_data_url(picture), limit_mm=_MAP_LIMIT_MM)
    return replies.MappedDecision(**asdict(recognizer.compare(a, b, form.fmr)), difference=difference)


def identify(gallery: Gallery, form: forms.IdentifyForm) -> replies.Search:
    with Burst(form.scan, form).subject() as subject:
        return replies.Search(**asdict(gallery.identify(subject, form.fpir, form.top)))


def enroll(gallery: Gallery, form: forms.EnrollForm) -> replies.Person:
    with Burst(form.scan, form).subject() as subject:
        return replies.Person(person=form.person, scans=gallery.enroll(form.person, subject, force=form.force))


def verify(gallery: Gallery, form: forms.VerifyForm) -> replies.Decision:
    with Burst(form.scan, form).subject() as subject:
        return replies.Decision(**asdict(gallery.verify(form.person, subject, form.fmr)))


def delete(gallery: Gallery, form: forms.PersonForm) -> replies.Person:
    return replies.Person(person=form.person, scans=gallery.delete(form.person))


def people(gallery: Gallery) -> replies.People:
    return replies.People(people=[replies.Person(person=name, scans=n) for name, n in gallery.people().items()])


def _side(recognizer: Recognizer, burst: Burst) -> tuple[Template, Scan]:
    """A burst's template, and one of the scans that went into it."""
    with burst.subject() as subject:
        if isinstance(subject, Scan):
            return recognizer.extract(subject), subject
        template, kept = recognizer.combine([attempt(recognizer.extract, scan) for scan in subject])
        return template, subject[kept[0]]


def _data_url(picture: Image) -> str:
    return "data:image/png;base64," + base64.b64encode(pictures.png_bytes(picture)).decode()
