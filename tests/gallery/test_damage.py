"""Damage harms only the person whose record it is, lets no stranger in, and is named and mended."""

from contextlib import suppress

import numpy as np
import pytest

from sellion import Gallery, GalleryError
from sellion.gallery import audit
from sellion.gallery.refusals import DamagedError

CELLS = {
    "template": ("sellion_templates", "data", "scan"),
    "surface": ("sellion_surfaces", "data", "scan"),
    "scan": ("sellion_scans", "digest", "id"),
    "name": ("sellion_people", "name", "id"),
    "tag": ("sellion_people", "tag", "id"),
}


@pytest.fixture(params=[None, "secret"], ids=["plain", "encrypted"])
def harmed(request, location, fill, sql):
    """Changes one bit of a record of bo's, or removes its row, and opens the gallery afresh."""
    gallery = fill(Gallery(location, key=request.param))

    def harm(kind, how):
        table, column, key = CELLS[kind]
        [(cell,)] = sql(location, f"SELECT {column} FROM {table} WHERE {key} = 3")
        change = f"DELETE FROM {table}" if how == "missing" else f"UPDATE {table} SET {column} = :cell"
        sql(location, f"{change} WHERE {key} = 3", cell=bytes([cell[0] ^ 1]) + cell[1:])
        gallery.close()
        return gallery

    with gallery:
        yield harm


def answers(gallery, shot):
    return [gallery.identify(shot(person, 2).template).person for person in (0, 2, 3)]


@pytest.mark.parametrize("how", ["changed", "missing"])
def test_a_template_is_derived_again(harmed, shot, how, recognizer):
    gallery = harmed("template", how)
    assert [damage.person for damage in gallery.check(mend=False)] == ["bo"] * (how == "changed")
    assert gallery.identify(shot(1, 2).template).person == "bo" and gallery.check() == []
    with gallery.store.transaction() as records:
        assert records.templates([3], recognizer.fingerprint) == {(3, 3): shot(1).template.data}


@pytest.mark.parametrize(("kind", "how"), [("scan", "changed"), ("scan", "missing"), ("tag", "changed")])
def test_check_mends_what_other_rows_are_enough_for(harmed, shot, kind, how):
    gallery = harmed(kind, how)
    assert "bo" in gallery.people() and answers(gallery, shot) == ["ada", "cy", None]
    assert [(damage.person, damage.mended) for damage in gallery.check()] == [("bo", True)]
    assert gallery.check() == [] and gallery.people()["bo"] == 1
    assert gallery.verify("bo", shot(1, 2).template).match


@pytest.mark.parametrize("how", ["changed", "missing"])
def test_a_lost_surface_names_its_person_and_is_not_exported(harmed, shot, how, location, sql, tmp_path):
    gallery = harmed("surface", how)
    sql(location, "DELETE FROM sellion_templates")
    assert answers(gallery, shot) == ["ada", "cy", None]
    for use in (lambda: gallery.verify("bo", shot(1, 2).template), lambda: gallery.export(tmp_path / "copy.db")):
        with pytest.raises(DamagedError, match="'bo'"):
            use()
    assert [(damage.person, damage.scan, damage.mended) for damage in gallery.check()] == [("bo", 3, False)]
    assert [scan.quality for scan in gallery.scans("bo")] == [None]
    assert gallery.enroll("bo", shot(1), force=True) == 1  # the same file, to replace it
    assert gallery.delete("bo", scan=3) == 1
    assert gallery.check() == [] and gallery.export(tmp_path / "copy.db") == 3


@pytest.mark.parametrize(("how", "cure"), [("changed", "delete"), ("missing", "delete"), ("missing", "rename")])
def test_someone_whose_name_is_lost_is_never_let_in_and_can_be_put_right(harmed, shot, how, cure, tmp_path):
    gallery = harmed("name", how)
    assert answers(gallery, shot) == ["ada", "cy", None] and gallery.people() == {"ada": 2, "cy": 1, "unnamed-3": 1}
    probe = shot(1, 2).template
    for use in (gallery.identify, lambda p: gallery.verify("unnamed-3", p), lambda _: gallery.export(tmp_path / "c")):
        with pytest.raises(DamagedError, match="'unnamed-3'"):
            use(probe)
    assert [(damage.person, damage.mended) for damage in gallery.check()] == [("unnamed-3", False)]
    if cure == "rename":
        gallery.rename("unnamed-3", "bo")
    else:
        assert gallery.delete("bo" if how == "changed" else "unnamed-3") == 1
    assert gallery.check() == [] and gallery.identify(probe).person == ("bo" if cure == "rename" else None)


def test_deleting_someone_whose_scan_row_is_lost_erases_the_surface(harmed, location, sql):
    gallery = harmed("scan", "missing")
    assert gallery.delete("bo") == 1 and gallery.check() == []
    assert sql(location, "SELECT data FROM sellion_surfaces WHERE scan = 3") == [(None,)]


def test_someone_who_vanished_whole_is_noticed(gallery, location, sql, tmp_path):
    for table, _, key in CELLS.values():
        sql(location, f"DELETE FROM {table} WHERE {key} = 3")
    with pytest.raises(DamagedError):
        gallery.export(tmp_path / "copy.db")
    [damage] = gallery.check()
    assert "3 people and 4 scans, but there are 2 and 3" in damage.problem and len(gallery) == 2


def test_a_file_cut_short_or_overwritten_lets_no_stranger_in_and_can_be_made_sound(path, tmp_path, shot):
    rng, names = np.random.default_rng(0), [f"person {number}" for number in range(6)]
    with Gallery(path) as gallery:
        for person, name in enumerate(names):
            gallery.enroll(name, shot(person))
    whole = path.read_bytes()
    versions = [whole[:-cut] for cut in (1, 400, 4096, 10_000)]
    for start in range(2 * 4096, len(whole), 4096):  # the header's pages apart, the start or the end of each
        start += rng.choice([0, 4096 - 300])
        versions.append(whole[:start] + rng.choice([bytes(1), b"\xa5"]).ljust(1, b"\0") * 300 + whole[start + 300 :])
    for number, version in enumerate(versions):
        (file := tmp_path / f"{number}.db").write_bytes(version)
        with Gallery(file, create=False) as gallery:
            for person in range(8):
                with suppress(GalleryError):
                    assert gallery.identify(shot(person, 2).template).person in (None, f"person {person}"), number
            for lost in {damage.person for damage in gallery.check() if not damage.mended}:
                gallery.delete(lost)
            assert all(damage.mended for damage in gallery.check()) and gallery.check() == [], number
            left = gallery.people()
            assert all(gallery.verify(name, shot(names.index(name), 2).template).match for name in left), number


@pytest.mark.parametrize("other", [1, 67])
@pytest.mark.parametrize("table", ["people", "scans", "templates"])
@pytest.mark.parametrize("cure", ["check", "delete"])
def test_a_row_filed_under_the_wrong_person_is_put_back_or_erased_with_its_own(
    path, fill, sql, shot, table, other, cure
):
    fill(Gallery(path)).rename("bo", "Bo Peep")
    sql(str(path), f"UPDATE sellion_{table} SET person = {other} WHERE person = 3")
    with Gallery(path) as gallery:
        assert answers(gallery, shot) == ["ada", "cy", None] and gallery.check(mend=False)
        if cure == "check":
            assert all(damage.mended and damage.person in ("Bo Peep", "ada", None) for damage in gallery.check())
            assert gallery.people() == {"ada": 2, "Bo Peep": 1, "cy": 1}
        assert gallery.delete("unnamed-3" if (cure, table) == ("delete", "people") else "Bo Peep") == 1
        gallery.prune()
        assert gallery.check() == [] and gallery.people() == {"ada": 2, "cy": 1}
    assert not any(part in path.read_bytes() for part in (b"Peep", shot(1).surface[99:130], shot(1).template.data[:30]))


@pytest.mark.parametrize(
    "change",
    [f"UPDATE sellion_gallery SET serial = {serial}" for serial in (0, 3, 2**40)]
    + ["DELETE FROM sellion_changes WHERE serial = 4"],
)
def test_a_damaged_counter_hides_nobody_and_is_mended(gallery, location, sql, shot, change):
    sql(location, change)
    with Gallery(location) as again:
        assert answers(again, shot) == ["ada", "cy", None] and len(again.people()) == 3
        assert [damage.mended for damage in again.check()] == [True]
        assert again.enroll("di", shot(3)) == 1 and again.check() == []


def test_someone_of_whom_only_a_template_is_left_can_be_deleted(gallery, location, sql):
    for table, _, key in (CELLS["name"], CELLS["scan"], CELLS["surface"]):
        sql(location, f"DELETE FROM {table} WHERE {key} = 3")
    assert gallery.delete("unnamed-3") == 1 and gallery.check() == []


def test_a_file_that_lost_whole_pages_still_serves_the_others(path, fill, shot):
    fill(Gallery(path))
    path.write_bytes(path.read_bytes()[:-5000])
    assert Gallery(path).identify(shot(0, 2).template).person == "ada"


def test_rebuilding_finds_rows_beyond_a_long_gap(path, fill, sql):
    with fill(Gallery(path)) as gallery:
        with gallery.store.transaction(write=True) as records:
            audit.add_events(records, [audit.Event(1, "early", "verify")] * 300)
            records.connection.exec_driver_sql("INSERT INTO sellion_audit VALUES (50000, 0, 1, x'00')")
            audit.add_events(records, [audit.Event(1, "late", "verify")] * 300)
        data = path.read_bytes()
        page = data.index(b'"early"') // 4096 * 4096
        path.write_bytes(data[:page] + bytes(4096) + data[page + 4096 :])
        gallery.check()
        assert sum(entry.key == "late" for entry in gallery.audit()) == 300
