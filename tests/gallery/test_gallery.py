"""Enrolment, search and deletion, on both kinds of database."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sellion import Gallery, GalleryError, NoFaceError, Scan, Template
from sellion.gallery.enrolment import MOST_SCANS
from sellion.gallery.names import checked_name
from sellion.gallery.refusals import BadNameError, ConflictError, MissingGalleryError, UnknownPersonError
from sellion.results import Frames

THREE = {"ada": 2, "bo": 1, "cy": 1}
WALL = Scan(np.dstack([*np.mgrid[:300:2, :300:2], np.zeros((150, 150))]), unit="mm")


def test_people_are_known_again_after_reopening(gallery, location, scan_of):
    with Gallery(location, create=False) as again:
        assert (again.people(), len(again), "bo" in again, "di" in again) == (THREE, 3, True, False)
        assert [again.identify(scan_of(person, 2)).person for person in range(4)] == ["ada", "bo", "cy", None]
        assert [again.verify(name, scan_of(1, 2)).match for name in THREE] == [False, True, False]


def test_candidates_are_ranked_and_agree_with_verify(gallery, shot):
    probe = shot(1, 2).template
    first, second = gallery.identify(probe, top=2).candidates
    assert first.person == "bo" and first.score > second.score and first.fmr < second.fmr
    assert first.score == pytest.approx(gallery.verify("bo", probe).score)
    with pytest.raises(ValueError, match="1 or more"):
        gallery.identify(probe, top=0)
    assert gallery.identify(shot(3).template, fpir=1e-12).person is None


def test_the_same_scan_is_stored_once(gallery, recognizer, scan_of):
    assert gallery.enroll("bo", scan_of(1)) == 0
    assert gallery.enroll("bo", recognizer.register(scan_of(1)), force=True) == 0
    assert gallery.enroll("bo", [scan_of(1), scan_of(1, 1), scan_of(1, 1)]) == 1
    assert gallery.people()["bo"] == 2


def test_a_face_under_a_second_name_is_refused_unless_forced(gallery, shot):
    with pytest.raises(ConflictError, match="already enrolled as 'bo'"):
        gallery.enroll("robert", shot(1, 1))
    with pytest.raises(ConflictError, match="already enrolled as 'bo'"):
        gallery.enroll("ada", shot(1, 1))
    assert gallery.people() == THREE and gallery.duplicates() == []
    assert gallery.enroll("robert", shot(1, 1), force=True) == 1
    assert [(pair.person, pair.other) for pair in gallery.duplicates()] == [("bo", "robert")]
    assert gallery.verify("bo", shot(1, 2).template).match


def test_a_face_that_verify_rejects_is_not_added_to_a_name_unless_forced(gallery, shot):
    stranger = max((shot(person) for person in range(3, 8)), key=lambda s: gallery.verify("ada", s.template).score)
    with pytest.raises(ConflictError, match="not the face"):
        gallery.enroll("ada", stranger)
    stored = gallery.enroll("ada", stranger, force=True)
    assert (stored, stored.created, gallery.enroll("di", shot(8)).created) == (1, False, True)


def test_a_near_miss_is_not_added_to_a_name(path, recognizer, shot):
    own, other = (shot(person).template.row.astype(float) for person in (0, 1))
    blends = [
        Template(recognizer.fingerprint, (own + share * (other - own)).astype("<i2").tobytes())
        for share in np.linspace(0, 1, 60)
    ]
    with Gallery(path) as gallery:
        gallery.enroll("ada", shot(0))
        miss = next(blend for blend in blends if not gallery.verify("ada", blend).match)
        assert gallery.verify("ada", miss).fmr < 1e-3
        with pytest.raises(ConflictError, match="not the face"):
            gallery.enroll("ada", replace(shot(1), template=miss))


def test_a_burst_is_stored_as_its_fused_surface(path, recognizer, scan_of, sql):
    burst = [WALL, scan_of(0, 0), scan_of(0, 1), scan_of(1), scan_of(0, 2)]
    with Gallery(path) as gallery:
        stored = gallery.enroll("ada", burst)
        assert (stored, stored.frames) == (1, Frames(3, {"no_face": 1, "someone_else": 1}))
        assert gallery.enroll("ada", burst) == 0
        assert gallery.verify("ada", burst).frames == gallery.identify(burst).frames == stored.frames
    [row] = sql(str(path), "SELECT * FROM sellion_surfaces")
    assert recognizer.register(burst).fit.surface.to_bytes() in row[-1]


def test_of_many_clouds_the_best_few_are_stored(path, scan_of):
    points = scan_of(0).points[np.isfinite(scan_of(0).points[..., 2])]
    with Gallery(path) as gallery:
        assert gallery.enroll("ada", [Scan(points[start::3], unit="mm") for start in range(10)]) == MOST_SCANS


def test_a_deleted_person_is_gone_and_the_name_is_free(gallery, shot):
    assert gallery.delete("ada") == 2
    assert {candidate.person for candidate in gallery.identify(shot(0, 2).template).candidates} == {"bo", "cy"}
    with pytest.raises(UnknownPersonError):
        gallery.verify("ada", shot(0, 2).template)
    with pytest.raises(UnknownPersonError):
        gallery.delete("ada")
    gallery.enroll("ada", shot(3))
    assert [gallery.verify("ada", shot(person, 2).template).match for person in (0, 3)] == [False, True]


def test_a_mistyped_location_is_an_error_and_not_a_new_gallery(location, path, shot):
    with pytest.raises(MissingGalleryError):
        Gallery(location, create=False)
    with Gallery(location) as gallery:
        assert (len(gallery), gallery.people()) == (0, {})
        probe = shot(0).template
        for ask in (gallery.identify, lambda p: gallery.verify("ada", p), lambda _: gallery.delete("ada")):
            with pytest.raises(MissingGalleryError):
                ask(probe)
        with pytest.raises(NoFaceError):
            gallery.enroll("ada", WALL)
        assert not path.exists()
        gallery.create()
        assert gallery.identify(probe).candidates == ()


@pytest.mark.parametrize("kind", ["text", "database", "folder"])
def test_something_else_at_the_path_is_left_alone(path, sql, kind):
    if kind == "folder":
        path.mkdir()
    elif kind == "text":
        path.write_text("not a database\n" * 100)
    else:
        sql(str(path), "CREATE TABLE accounts (id INTEGER)")
    before = path.is_file() and path.read_bytes()
    with pytest.raises(GalleryError, match=r"people\.db"):
        Gallery(path)
    assert (path.is_file() and path.read_bytes()) == before


def test_names_stay_text(location, shot):
    names = ["'; DROP TABLE sellion_people; --", "007", "7", "<b>李 %s</b>", "Zoë"]
    with Gallery(location) as gallery:
        for person, name in enumerate(names):
            gallery.enroll(name, shot(person))
        assert list(gallery.people()) == names
        assert gallery.delete("Zoe\u0308") == 1


@pytest.mark.parametrize("name", ["", "  ", "\u200b", "x" * 201, "a\nb", "a\0", "\x1b[2J", "a\u202eb", "\udcff"])
def test_bad_names_are_refused(path, shot, name):
    with pytest.raises(BadNameError):
        Gallery(path).enroll(name, shot(0))
    assert not path.exists()


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["L", "M", "N", "P", "S"]), min_size=1, max_size=20))
def test_a_checked_name_is_stable(name):
    assert checked_name(checked_name(name)) == checked_name(name)
