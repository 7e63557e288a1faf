"""From a name to a person, or to the reason why that name won't do."""

from sellion.gallery.names import checked_new_name, spelt
from sellion.gallery.records import Records
from sellion.gallery.refusals import DamagedError, NameTakenError, UnknownPersonError


def known(records: Records, name: str) -> int:
    """The person, even if their records are damaged: enough to list, rename or delete them."""
    if (person := records.find(name)) is not None:
        return person
    twin = records.look_alike(name)
    advice = f"did you mean {spelt(twin)}?" if twin else "check the name against the list of people"
    raise UnknownPersonError(f"nobody is enrolled as {name!r}; {advice}")


def sound(records: Records, name: str) -> int | None:
    """The person, if there is one. A decision needs their record to show that the name is theirs."""
    if (person := records.find(name)) is not None and not records.names([person]):
        raise DamagedError(f"the name of {name!r} is damaged or missing")
    return person


def require_free(records: Records, name: str, but: int = 0) -> None:
    """Refuses a new name that could be taken for that of anyone `but` this person."""
    checked_new_name(name)
    if records.find(name) not in (None, but):
        raise NameTakenError(f"someone else is enrolled as {name!r}; give another name")
    if twin := records.look_alike(name, but):
        raise NameTakenError(
            f"the name {spelt(name)} looks just like {spelt(twin)}, who is enrolled; use that, or a different one"
        )
