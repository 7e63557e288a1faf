"""The work behind each route that takes a scan: from a form, through the library, to a reply."""

import base64
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from PIL.Image import Image

from sellion import pictures
from sellion.batch import attempt
from sellion.errors import NoFaceError
from sellion.gallery.gallery import Gallery
from sellion.gallery.keys import Key
from sellion.gallery.refusals import UnknownPersonError
from sellion.gallery.roles import Role
from sellion.methods.template import Template
from sellion.morphometry.change import change_between
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.results import Comparison, Identification
from sellion.scans.scan import Scan
from sellion.service import forms, replies
from sellion.service.access import forbidden
from sellion.service.extraction import Extractors
from sellion.service.problems import problem_of
from sellion.service.uploads import Upload

_MAP_LIMIT_MM = 4.0


def inspect(recognizer: Recognizer, form: forms.InspectForm) -> replies.Inspection:
    with Upload(form.scan, form).subject() as subject:
        face = recognizer.register(subject) if isinstance(subject, Scan) else _of_burst(recognizer, subject)[1]
    outcome = attempt(recognizer.extract, face)
    return replies.Inspection(
        **face.summary(),
        problem=problem_of(outcome, outcome.reason) if isinstance(outcome, NoFaceError) else None,
        picture=_data_url(pictures.face_picture(face)) if form.picture else None,
    )


def compare(recognizer: Recognizer, form: forms.CompareForm) -> replies.MappedDecision:
    a, face_a = _side(recognizer, Upload(form.a, form))
    b, face_b = _side(recognizer, Upload(form.b, form.reading_of_b()))
    difference = _difference(face_a, face_b) if form.picture else None
    return replies.MappedDecision(**_record(recognizer.compare(a, b, form.fmr)), difference=difference)


def probe_of(extractors: Extractors, form: forms.IdentifyForm | forms.VerifyForm) -> Template:
    with Upload(form.scan, form).saved() as saved:
        return extractors.start(saved)()


def identify(gallery: Gallery, form: forms.IdentifyForm, probe: Template) -> replies.Search:
    return replies.Search(**_record(gallery.identify(probe, form.fpir, form.top)))


def enroll(gallery: Gallery, form: forms.EnrollForm, caller: Key) -> replies.Enrolled:
    if form.force and caller.role != Role.ADMIN:  # it would let the caller pass as anyone
        raise forbidden(caller, "force an enrolment")
    with Upload(form.scan, form).subject() as subject:
        stored = gallery.enroll(form.person, subject, force=form.force, by=caller.name)
    return replies.Enrolled(person=form.person, scans=stored, created=stored.created, frames=stored.frames)


def verify(gallery: Gallery, form: forms.VerifyForm, probe: Template) -> replies.Decision:
    return replies.Decision(**_record(gallery.verify(form.person, probe, form.fmr)))


def verify_at_door(gallery: Gallery, form: forms.VerifyForm, probe: Template) -> replies.Decision:
    """No score, and no word on whether the name is enrolled."""
    try:
        is_match = gallery.verify(form.person, probe, form.fmr).match
    except UnknownPersonError:
        is_match = False
    return replies.Decision(match=is_match, frames=probe.frames)


def calibration(form: forms.CalibrationForm) -> replies.Calibration:
    Upload([], forms.ReadingForm(camera=form.camera, unit=None, mirrored=False, folder=False)).check_camera()
    return replies.Calibration(usable=True)


def _difference(a: Face, b: Face) -> replies.DifferenceMap:
    try:
        distances = change_between(a, b).distances_mm
    except NoFaceError:
        distances = np.full(len(a.standard_mesh.vertices), np.nan)
    seen = np.abs(distances[np.isfinite(distances)])
    median, p95 = np.quantile(seen, [0.5, 0.95]).round(2).tolist() if len(seen) else (None, None)
    picture = _data_url(
        pictures.difference_picture(a.standard_mesh.vertices, a.standard_mesh.triangles, distances, _MAP_LIMIT_MM)
    )
    compared = round(len(seen) / len(distances), 3)
    return replies.DifferenceMap(
        picture=picture, limit_mm=_MAP_LIMIT_MM, median_mm=median, p95_mm=p95, compared=compared
    )


def _record(result: Comparison | Identification) -> dict[str, Any]:
    return asdict(result) | result.burst_record()


def _side(recognizer: Recognizer, upload: Upload) -> tuple[Template, Face]:
    with upload.subject() as subject:
        if isinstance(subject, Scan):
            return recognizer.extract(face := recognizer.register(subject)), face
        return _of_burst(recognizer, subject)


def _of_burst(recognizer: Recognizer, scans: Iterator[Scan]) -> tuple[Template, Face]:
    """The template that is decided on, and of the faces that went into it, the one made of the most frames."""
    parts, frames = recognizer.parts(scans)
    face = max(parts, key=lambda part: part.frames).face
    assert face
    return recognizer.merged(parts, frames), replace(face, frames=frames)


def _data_url(picture: Image) -> str:
    return "data:image/png;base64," + base64.b64encode(pictures.png_bytes(picture)).decode()
