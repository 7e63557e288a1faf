"""Copies a whole gallery from one store to another, under the other's key."""

from typing import TYPE_CHECKING

from sellion.errors import GalleryError
from sellion.gallery.records import ScanRecord, TemplateRecord, batches
from sellion.gallery.store import Store

if TYPE_CHECKING:
    from sellion.batch import Progress


def copy(source: Store, destination: Store, progress: "Progress | None") -> int:
    """Copies one moment of the source in one transaction, and returns how many people that was."""
    if not source.exists():
        raise source.database.missing()
    if destination.exists():
        with destination.transaction() as new:  # before the source is locked, since the two may be one file
            _require_empty(destination, new.people_count)
    with destination.transaction(create=True) as new, source.transaction() as old:
        _require_empty(destination, new.people_count)
        shift = new.serial  # past the ids of people who were deleted there
        for ids in batches(old.ids):
            new.add_people({person + shift: name for person, name in old.names(ids).items()})
            new.add_scans([ScanRecord(person + shift, scan + shift, *rest) for person, scan, *rest in old.scans(ids)])
            new.add_templates(
                TemplateRecord(person + shift, scan + shift, *rest) for person, scan, *rest in old.all_templates(ids)
            )
            if progress:
                progress("Copying", ids[-1], old.serial)
        return new.people_count


def _require_empty(store: Store, people: int) -> None:
    if people:
        raise GalleryError(f"{store.database.name} already holds people; copy to a new or empty gallery")
