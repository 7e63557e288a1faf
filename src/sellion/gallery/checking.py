"""Finds damaged and missing records, and mends those that the others are enough to make again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sellion.gallery import audit, keys
from sellion.gallery.names import stand_in
from sellion.gallery.records import Records, TemplateRecord
from sellion.gallery.rows import Ids, batches
from sellion.gallery.store import Store

if TYPE_CHECKING:
    from sellion.batch import Progress


@dataclass(frozen=True)
class Damage:
    problem: str  # with what to do, unless it can be mended
    person: str | None = None
    scan: int | None = None
    mended: bool = False

    def __str__(self) -> str:
        return f"{self.person!r}: {self.problem}" if self.person else self.problem


Finding = tuple[Damage, Callable[[], None] | None]  # and what mends it, within the transaction that found it
_Survey = Callable[[Records], Iterator[Finding]]


def check(store: Store, mend: bool, progress: "Progress | None") -> list[Damage]:
    """Each part is looked at in a transaction of its own, so that the gallery stays in use."""

    def through(survey: _Survey) -> list[Damage]:
        with store.transaction(any_format=not mend) as records:
            findings = list(survey(records))
        if not (mend and any(cure for _, cure in findings)):
            return [damage for damage, _ in findings]
        with store.transaction(write=True) as records:
            findings = list(survey(records))
            for cure in filter(None, (cure for _, cure in findings)):
                cure()
        return [replace(damage, mended=cure is not None) for damage, cure in findings]

    found = [Damage(problem, mended=mend)] if (problem := store.database.repair(mend, store.timeout)) else []
    if found and not mend:
        return found
    with store.transaction(any_format=not mend) as records:
        ids = records.ids
    for some in batches(ids):
        found += through(partial(of_people, ids=some))
        if progress:
            progress("Checking", some[-1], len(ids))
    found += through(of_keys) + through(_of_audit)
    # The totals tell of rows that left no other trace, once all that did is dealt with.
    return found + (through(of_totals) if all(damage.mended for damage in found if damage.person) else [])


def of_people(records: Records, ids: Ids) -> Iterator[Finding]:
    rows, owners, templates = records.name_rows(ids), records.owners(ids), records.all_templates(ids)
    names = {person: name for person, name, _ in rows if name is not None}

    def damage(problem: str, person: int, scan: int | None = None) -> Damage:
        return Damage(problem, names.get(person, stand_in(person)), scan)

    owners |= {each.scan: each.person for each in templates if each.data is not None and each.scan not in owners}
    scanned = set(owners.values())
    for person in sorted(scanned.union(row[0] for row in rows)):
        if person not in scanned:
            yield damage("their scans are missing; delete them, and enrol them again", person), None
        elif person not in names:
            yield damage("their name is damaged or missing; rename or delete them", person), None
    for person in records.mistagged(ids):
        yield damage("their name's index was damaged", person), partial(records.rename, person, names[person])
    for each in records.scans(owners):
        if each.surface is None:
            problem = f"scan {each.scan} is damaged or missing; delete that scan, and enrol another"
            yield damage(problem, each.person, each.scan), None
        elif each.digest is None:
            problem = f"the date of scan {each.scan} was lost"
            yield damage(problem, each.person, each.scan), partial(records.restore_scan_row, each)
    for template in templates:
        if template.data is None:
            yield damage("a template was damaged", template.person), partial(_erase, records, template)


def of_keys(records: Records) -> Iterator[Finding]:
    for digest, key in keys.stored_keys(records).items():
        if key is None:
            yield Damage("a key was damaged, and is of no use; add it again"), partial(keys.erase_key, records, digest)


def of_totals(records: Records) -> Iterator[Finding]:
    people, scans = records.totals()

    def recount() -> None:
        records.people_count, records.scan_count = people, scans
        records.touch(0)

    if (people, scans) != (records.people_count, records.scan_count):
        expected = f"{records.people_count} people and {records.scan_count} scans"
        yield Damage(f"there should have been {expected}, but there are {people} and {scans}"), recount


def _of_audit(records: Records) -> Iterator[Finding]:
    """A damaged entry is replaced by one that says so, which is not reported again."""
    for number in audit.damaged(records):
        yield Damage(f"entry {number} of the audit trail was damaged"), partial(audit.mark_damaged, records, number)


def _erase(records: Records, template: TemplateRecord) -> None:
    records.erase_template(template.person, template.scan, template.fingerprint)
    records.touch(template.person)
