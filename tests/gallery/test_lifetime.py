"""A gallery outlives its model, its release and its database."""

import pytest

from sellion import Gallery, GalleryError, ModelError, NoFaceError, Recognizer
from sellion.gallery import replica

LIVE_TEMPLATES = "SELECT count(*) FROM sellion_templates WHERE data IS NOT NULL"


@pytest.fixture
def successor(recognizer, monkeypatch):
    """The recognizer of a later release."""
    assert recognizer.fingerprint
    with monkeypatch.context() as patch:
        patch.setattr("sellion.recognizer.EXTRACTOR", -1)
        later = Recognizer()
        assert later.fingerprint != recognizer.fingerprint
    return later


def test_a_new_release_derives_the_same_answers_and_keeps_the_old(gallery, location, successor, scan_of, shot, sql):
    with Gallery(location, successor) as later:
        assert later.identify(scan_of(0, 2)) == gallery.identify(scan_of(0, 2))
        assert sql(location, LIVE_TEMPLATES) == [(8,)]
        gallery.enroll("di", shot(3))
        later.enroll("ed", scan_of(4))
        assert (later.identify(scan_of(3, 2)).person, gallery.identify(scan_of(4, 2)).person) == ("di", "ed")
        with pytest.raises(ModelError):
            later.enroll("flo", shot(5))
        later.delete("ada")
        assert later.prune() == 4
    assert sql(location, LIVE_TEMPLATES) == [(4,)]
    with Gallery(location) as old:
        assert old.identify(scan_of(1, 2)).person == "bo"


def test_another_method_works_from_the_stored_surfaces(path, fill, scan_of):
    fill(Gallery(path))
    with Gallery(path, Recognizer("pca")) as gallery:
        assert gallery.identify(scan_of(1)).candidates[0].person == "bo"
        assert gallery.enroll("bo", scan_of(1)) == 0


def test_an_interrupted_derivation_resumes(gallery, location, successor, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(replica, "_DERIVED_AT_ONCE", 1)
    with Gallery(location, successor, progress=interrupt) as later, pytest.raises(KeyboardInterrupt):
        later.load()
    reports = []
    with Gallery(location, successor, progress=lambda _, *counts: reports.append(counts)) as later:
        later.load()
    assert reports == [(1, 3), (2, 3), (3, 3)]


def test_someone_deleted_during_a_derivation_gets_no_template(gallery, location, successor, monkeypatch, sql):
    rederive, doomed = successor.rederive, iter(["ada"])

    def delete_meanwhile(surface):
        if name := next(doomed, None):
            gallery.delete(name)
        return rederive(surface)

    monkeypatch.setattr(successor, "rederive", delete_meanwhile)
    with Gallery(location, successor) as later:
        later.load()
    assert sql(location, LIVE_TEMPLATES) == [(4,)]


def test_a_scan_that_a_method_cannot_use_spoils_no_other(path, fill, successor, monkeypatch, shot, scan_of):
    fill(Gallery(path))
    rederive = successor.rederive

    def refuse_bo(surface):
        if surface.to_bytes() == shot(1).surface:
            raise NoFaceError("too little", "partial")
        return rederive(surface)

    monkeypatch.setattr(successor, "rederive", refuse_bo)
    with Gallery(path, successor) as later:
        assert later.identify(scan_of(2, 2)).person == "cy"
        with pytest.raises(GalleryError, match="no scan of 'bo'"):
            later.verify("bo", scan_of(1, 2))
        with pytest.raises(GalleryError, match="force"):  # nothing can show that this is bo
            later.enroll("bo", scan_of(1, 1))
        later.enroll("bo", scan_of(1, 1), force=True)
        assert later.verify("bo", scan_of(1, 2)).match


def test_a_newer_format_is_refused_untouched(gallery, location, path, shot, sql):
    sql(location, "UPDATE sellion_gallery SET format = 3")
    sql(location, "ALTER TABLE sellion_gallery DROP COLUMN proof")
    before = path.exists() and path.read_bytes()
    for use in (lambda: Gallery(location), lambda: gallery.enroll("di", shot(3)), lambda: gallery.delete("ada")):
        with pytest.raises(GalleryError, match="newer Sellion"):
            use()
    assert (path.exists() and path.read_bytes()) == before


def test_export_and_import_move_everything(path, location, tmp_path, fill, successor, shot, sql, scan_of):
    source, back = tmp_path / "source.db", tmp_path / "back.db"
    with fill(Gallery(source)) as original, Gallery(location, key="secret") as moved:
        Gallery(source, successor).load()
        original.delete("cy")
        moved.enroll("gone", shot(3))
        with pytest.raises(GalleryError, match="already holds people"):
            original.export(location, key="secret")
        moved.delete("gone")
        moved.load()
        assert moved.import_from(source, key="") == 2
        assert moved.export(back) == 2
        for copy in (moved, Gallery(back, key="secret")):
            assert copy.people() == {"ada": 2, "bo": 1}
            assert copy.identify(shot(0, 2).template) == original.identify(shot(0, 2).template)
            assert copy.enroll("ada", shot(0)) == 0
    assert sql(str(back), LIVE_TEMPLATES) == [(6,)]
    sql(str(back), "DELETE FROM sellion_templates")
    assert Gallery(back, key="secret").identify(scan_of(1, 2)).person == "bo"


def test_an_interrupted_export_leaves_no_gallery(location, tmp_path, fill):
    def interrupt(*_):
        raise KeyboardInterrupt

    with fill(Gallery(tmp_path / "source.db", progress=interrupt)) as source, pytest.raises(KeyboardInterrupt):
        source.export(location)
    with pytest.raises(GalleryError, match="no gallery"):
        Gallery(location, create=False)
    assert Gallery(tmp_path / "source.db").export(location) == 3
