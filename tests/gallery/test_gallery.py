"""Enrolment, search and deletion, on both kinds of database."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sellion import Gallery, GalleryError, NoFaceError, Scan, Template
from sellion.gallery.enrolment import MOST_SCANS
from sellion.gallery.names import checked_name
from sellion.gallery.refusals import (
    BadNameError,
    ConflictError,
    MissingGalleryError,
    NameTakenError,
    UnknownPersonError,
    UnknownScanError,
)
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
    names = ["007", "7", "; DROP TABLE sellion_people; --'", "<b>李 %s</b>", "Zoë"]
    with Gallery(location) as gallery:
        for person, name in enumerate(names):
            gallery.enroll(name, shot(person))
        assert list(gallery.people()) == names
        assert gallery.delete("Zoe\u0308") == 1


@pytest.mark.parametrize(
    "name",
    [
        "",
        "  ",
        "\u200b",
        "\u3164",
        "\u2800",
        "\ufe0f",
        "unnamed-7",
        "x" * 201,
        "a\nb",
        "a\0",
        "\x1b[2J",
        "a\u202eb",
        "\udcff",
    ],
)
def test_bad_names_are_refused(path, shot, name):
    with pytest.raises(BadNameError):
        Gallery(path).enroll(name, shot(0))
    assert not path.exists()


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["L", "M", "N", "P", "S"]), min_size=1, max_size=20))
def test_a_checked_name_is_stable(name):
    assert checked_name(checked_name(name)) == checked_name(name)


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("Ada", "Ada "),
        (" Ada", "Ada"),
        ("Ada", "A\u200bda"),
        ("Ada", "Ada\ufe0f"),
        ("Ada Byron", "Ada\xa0 Byron"),
        ("O'Neil", "O\u2019Neil"),
        ("O\xb4Neil", "O\u02bcNeil"),
        ("Anne-Marie", "Anne\u2011Marie"),
        ("Zoë", "Z\u043e\u0451"),
        ("Sofia", "So\ufb01a"),
        ("Ada", "\uff21da"),
    ],
)
def test_a_name_that_only_looks_like_another_is_refused(path, shot, name, twin):
    with Gallery(path) as gallery:
        gallery.enroll(name, shot(0))
        gallery.enroll("other", shot(1))
        with pytest.raises(NameTakenError, match="looks just like"):
            gallery.enroll(twin, shot(2), force=True)
        with pytest.raises(NameTakenError):
            gallery.rename("other", twin)
        with pytest.raises(UnknownPersonError, match="did you mean"):
            gallery.verify(twin, shot(0, 2).template)
        gallery.rename(name, twin)  # one's own name may be tidied
        assert set(gallery.people()) == {twin, "other"}


def test_names_that_a_reader_can_tell_apart_are_allowed(path, shot):
    names = ["Ada", "ada", "Adà", "Amie", "Arnie", "Ian", "lan", "p01", "pO1", "Ада", "नमस्ते"]
    with Gallery(path) as gallery:
        for name in names:
            gallery.enroll(name, shot(0), force=True)
        assert set(gallery.people()) == set(names)


def test_people_are_sorted_and_searched_as_a_reader_would(location, shot):
    names = ["ada", "Émile", "Eve", "José García", "Łukasz O\u2019Neil", "room 9", "Room 10", "Søren", "Zoë", "Анна"]
    with Gallery(location) as gallery, Gallery(location) as watcher:
        for name in names[::2] + names[1::2]:
            gallery.enroll(name, shot(0), force=True)
            assert name in watcher.people()
        assert list(watcher.people()) == list(Gallery(location).people()) == names
        searches = {"jose": 3, "GARCIA, josé": 3, "o'neil lukasz": 4, "oneil": 4, "soren": 7, "анна": 9}
        assert {text: list(watcher.people(text)) for text in searches} == {t: [names[i]] for t, i in searches.items()}
        assert watcher.people("jose eve") == {}


def test_scans_are_listed_and_deleted_one_by_one(gallery, location, recognizer, scan_of, shot):
    first, second = gallery.scans("ada")
    assert timedelta() <= datetime.now(UTC) - first.date < timedelta(hours=1)
    assert second.quality == recognizer.register(scan_of(0, 1)).quality
    with pytest.raises(UnknownScanError):
        gallery.delete("bo", scan=first.id)
    probe = shot(0, 2).template
    with Gallery(location) as other:
        before = other.verify("ada", probe).score
        assert gallery.delete("ada", scan=first.id) == 1
        assert other.scans("ada") == [second] and other.people()["ada"] == 1
        assert other.verify("ada", probe).score == Gallery(location).verify("ada", probe).score != before
        assert gallery.delete("ada", scan=second.id) == 1
        assert (len(other), other.identify(probe).person, other.check()) == (2, None, [])


def test_a_renamed_person_keeps_their_scans_and_frees_the_old_name(gallery, location, shot):
    with Gallery(location) as other:
        scans, _ = other.scans("ada"), other.people()
        gallery.rename("ada", "Ada Byron")
        assert other.identify(shot(0, 2).template).person == "Ada Byron" and other.scans("Ada Byron") == scans
        assert other.people() == {"Ada Byron": 2, "bo": 1, "cy": 1}
    with pytest.raises(NameTakenError):
        gallery.rename("bo", "cy")
    assert gallery.enroll("ada", shot(3)).created and gallery.check() == []


def test_no_result_claims_a_rate_below_what_was_measured(gallery, recognizer, shot):
    same = shot(0).template
    assert recognizer.compare(same, same).fmr == gallery.identify(same).candidates[0].fmr == 1e-5
    assert gallery.verify("ada", same, fmr=1e-6).threshold == recognizer.threshold(1e-6)
