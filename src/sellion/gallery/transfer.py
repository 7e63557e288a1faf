"""Copies a whole gallery from one store to another, under the other's key."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sellion.errors import GalleryError
from sellion.gallery import audit, checking, keys
from sellion.gallery.records import Records
from sellion.gallery.refusals import DamagedError
from sellion.gallery.rows import Ids, batches
from sellion.gallery.store import Store

if TYPE_CHECKING:
    from sellion.batch import Progress


def copy(source: Store, destination: Store, progress: "Progress | None") -> int:
    """Copies one moment of the source in one transaction, and returns how many people that was.

    What `check` would mend is left out, or mended on the way. Anything else that is damaged refuses the copy.
    """
    if not source.exists():
        raise source.database.missing()
    if destination.exists():
        with destination.transaction(any_format=True) as new:  # before the source is locked: the two may be one file
            _require_empty(destination, new.people_count)
    with destination.transaction(create=True) as new, source.transaction(any_format=True) as old:
        _require_empty(destination, new.people_count)
        shift = new.serial  # past the ids of people who were deleted there
        for ids in batches(everyone := old.ids):
            _refuse(damage for damage, cure in checking.of_people(old, ids) if cure is None)
            _copy_people(old, new, ids, shift)
            if progress:
                progress("Copying", ids[-1], len(everyone))
        if (new.people_count, new.scan_count) != (old.people_count, old.scan_count):
            raise DamagedError(f"{source.database.name} does not hold the people and scans that it should")
        _refuse(damage for damage, _ in checking.of_keys(old))
        new.log([(max(len(everyone) + shift, new.serial) + 1, 0)])  # the audit trail may hold any id up to here
        present = keys.stored_keys(new)
        for key in keys.sound_keys(old):
            if key.digest not in present:
                keys.add_key(new, key)
        for some in audit.all_events(old):
            audit.add_events(new, [event._replace(person=event.person and event.person + shift) for event in some])
        return new.people_count


def _copy_people(old: Records, new: Records, ids: Ids, shift: int) -> None:
    """Rows are added in order of id, so a scan comes with the batch of its own id, not its person's."""
    new.add_people({person + shift: name for person, name in sorted(old.names(ids).items())})
    scans = old.scans(old.owners(ids, of_scans=True))
    if any(each.surface is None for each in scans):
        raise DamagedError("nothing was copied, since a scan is damaged")
    new.add_scans([each._replace(person=each.person + shift, scan=each.scan + shift) for each in scans])
    templates = old.all_templates(ids)
    new.add_templates(each._replace(person=each.person + shift, scan=each.scan + shift) for each in templates)


def _refuse(damages: Iterable[checking.Damage]) -> None:
    for damage in damages:
        whose = f"a record of {damage.person!r}" if damage.person else "a key"
        raise DamagedError(f"nothing was copied, since {whose} is damaged or missing")


def _require_empty(store: Store, people: int) -> None:
    if people:
        raise GalleryError(f"{store.database.name} already holds people; copy to a new or empty gallery")
