"""Keys and the audit trail."""

import pytest

from sellion import Gallery
from sellion.gallery import audit
from sellion.gallery.refusals import DamagedError, NameTakenError, UnknownKeyError


def test_a_key_is_kept_hashed_and_revoked_for_everyone(gallery, location, sql):
    secret = gallery.keys.add("front door", "door")
    assert secret.removeprefix("sellion_") not in repr(sql(location, "SELECT * FROM sellion_keys, sellion_audit"))
    with Gallery(location) as other:
        assert [(key.name, key.role) for key in other.keys] == [("front door", "door")]
        assert other.keys.find(secret).role == "door" and other.keys.find(secret[:-1] + "x") is None
        for name in ("front  door", "SELLION_TOKEN"):
            with pytest.raises(NameTakenError):
                other.keys.add(name, "admin")
        gallery.keys.remove("front door")
        assert other.keys.find(secret) is None
        with pytest.raises(UnknownKeyError):
            other.keys.remove("front door")


def test_a_key_cannot_take_another_s_role(path, sql, tmp_path):
    with Gallery(path, key="secret") as gallery:
        door, _ = gallery.keys.add("door", "door"), gallery.keys.add("boss", "admin")
        sql(str(path), "UPDATE sellion_keys SET data = (SELECT data FROM sellion_keys WHERE rowid = 2)")
        assert gallery.keys.find(door) is None
        with pytest.raises(DamagedError, match="a key"):
            gallery.export(tmp_path / "copy.db")
        assert [damage.mended for damage in gallery.check()] == [True] and gallery.check() == []


def test_the_trail_says_who_did_what_and_forgets_deleted_names(gallery, shot):
    gallery.enroll("di", shot(3), force=True, by="desk")
    gallery.rename("di", "Diana", by="boss")
    told = [(entry.key, entry.action, entry.person, entry.detail) for entry in gallery.audit(2)]
    assert told == [("desk", "enroll", "Diana", "scan 5, forced"), ("boss", "rename", "Diana", "")]
    gallery.delete("Diana")
    gallery.enroll("Diana", shot(4))
    trail = gallery.audit()
    assert [entry.person for entry in trail] == ["ada", "ada", "bo", "cy", None, None, None, "Diana"]
    assert [(entry.action, entry.person_id) for entry in trail[4:7]] == [("enroll", 5), ("rename", 5), ("delete", 5)]
    assert gallery.audit(2, before=trail[3].id) == trail[1:3]


def test_a_damaged_entry_shows_as_one(gallery, location, sql):
    sql(location, "UPDATE sellion_audit SET person = 3 WHERE id = 1")
    for expected in (1, 0):
        assert [(entry.action, entry.person) for entry in gallery.audit()][:2] == [("damaged", None), ("enroll", "ada")]
        assert len(gallery.check()) == expected


def test_a_copy_takes_the_keys_dates_and_trail_along(gallery, tmp_path, shot):
    secret = gallery.keys.add("desk", "desk")
    gallery.delete("cy")
    gallery.enroll("bo", shot(1, 1))
    gallery.export(tmp_path / "copy.db", key="new")
    with Gallery(tmp_path / "copy.db", key="new") as copy:
        assert (copy.keys.find(secret), copy.scans("bo")) == (gallery.keys.find(secret), gallery.scans("bo"))
        copy.enroll("ed", shot(4))
        assert copy.audit()[:-1] == gallery.audit() and copy.check() == []


@pytest.mark.parametrize("cleared", ["'junk'", 2**50])
def test_a_damaged_count_of_failures_locks_no_door(path, sql, cleared):
    with Gallery(path, key=None) as gallery:
        secret = gallery.keys.add("door", "door")
        sql(str(path), f"UPDATE sellion_keys SET cleared = {cleared}")
        assert gallery.keys.find(secret).cleared == 0
    assert Gallery(path, key="").keys.add("desk", "desk")


def test_the_id_of_an_expired_entry_is_not_used_again(gallery):
    with gallery.store.transaction(write=True) as records:
        audit.add_events(records, [audit.Event(1, "door", "verify", 1, expires=2)])
    gallery.rename("ada", "Ada")
    assert [entry.id for entry in gallery.audit(2)] == [4, 6]
