"""Finds damaged and missing records, and mends those that the others are enough to make again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from sellion.gallery import audit, keys
from sellion.gallery.names import stand_in
from sellion.gallery.records import Records, TemplateRecord
from sellion.gallery.refusals import DamagedError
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
    try:
        found += through(_of_serial)
        with store.transaction(any_format=not mend) as records:
            ids = records.ids
        for some in batches(ids, 50_000):
            found += through(partial(_of_names, serials=some))
        for some in batches(ids):
            found += through(partial(of_people, ids=some))
            if progress:
                progress("Checking", some[-1], len(ids))
        found += through(_of_strays) + through(of_keys) + through(_of_audit)
        # The totals tell of rows that left no other trace, once all that did is dealt with.
        if all(damage.mended for damage in found if damage.person):
            found += through(of_totals)
    except DamagedError:
        if mend or not found:  # or else the damaged pages, which are reported, hide the rest
            raise
    return found


def of_people(records: Records, ids: Ids) -> Iterator[Finding]:
    rows, owners, templates = records.name_rows(ids), records.owners(ids), records.all_templates(ids)
    names, filed = {person: name for person, name, _ in rows if name is not None}, dict(records.scan_ids(ids))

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
            problem = f"scan {each.scan} is damaged or missing; enrol another, and then delete that one"
            yield damage(problem, each.person, each.scan), None
        elif each.digest is None or filed.get(each.scan) != each.person:
            problem = f"the row of scan {each.scan} was damaged or missing"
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
        advice = "whoever is missing must be enrolled again"
        yield Damage(f"there should have been {expected}, but there are {people} and {scans}; {advice}"), recount


def _of_serial(records: Records) -> Iterator[Finding]:
    if not records.is_counting():
        yield Damage("the counter of ids, or the end of the log, was damaged"), records.count_on


def _of_names(records: Records, serials: Ids) -> Iterator[Finding]:
    for row, (person, name) in records.misfiled_names(serials).items():
        yield Damage("the row of their name was damaged", name), partial(records.refile_name, row, person, name)


def _of_strays(records: Records) -> Iterator[Finding]:
    if count := records.stray_templates():
        yield Damage(f"the rows of {count} templates were damaged"), records.erase_stray_templates


def _of_audit(records: Records) -> Iterator[Finding]:
    """A damaged entry is replaced by one that says so, which is not reported again."""
    for number in audit.damaged(records):
        yield Damage(f"entry {number} of the audit trail was lost"), partial(audit.mark_damaged, records, number)


def _erase(records: Records, template: TemplateRecord) -> None:
    records.erase_template(template.person, template.scan, template.fingerprint)
    records.touch(template.person)
