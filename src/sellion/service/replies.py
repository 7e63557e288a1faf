"""What a reply holds. The descriptions are the API's reference."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field

from sellion.results import Frames


def _optional(description: str) -> Any:
    """A field that is left out where it has no value."""
    return Field(description=description, exclude_if=lambda value: value is None)


_Hint = Annotated[str | None, _optional("For a door key or a refused face: a stable code for what to tell the person.")]
_Sentence = Annotated[str | None, _optional("The hint in words.")]
_Threshold = Annotated[float | None, _optional("The score that a match needs. Not for a door key.")]
_FMR = "The estimated share of different-person pairs that score this high. 1e-5 means that or less."
_Frames = Annotated[
    Frames | None, _optional("Only for a burst: how many frames were `used`, and how many `unused` for each reason.")
]


class Problem(BaseModel):
    error: str = Field(description="What was wrong, and what to do next.")
    reason: str = Field(description="A stable code, such as `unreadable`, `no_face` or `conflict`.")
    hint: _Hint = None
    sentence: _Sentence = None


class Health(BaseModel):
    status: str = Field(description="Always `ok`: anything else is a failure, with status 503.")
    version: str = Field(description="Sellion's version.")


class Inspection(BaseModel):
    unit: str | float = Field(description="The scan's unit, as given or found.")
    camera: dict[str, Any] | None = Field(description="For a depth image, the calibration that was used.")
    pose: dict[str, Any] = Field(description="The head's yaw, pitch and roll, in degrees.")
    quality: dict[str, Any] = Field(description="Coverage, noise, point spacing and the like.")
    landmarks: dict[str, list[float]] = Field(
        description="x, y, z by name, in the file's own frame and unit. For a depth image: the camera frame, in mm."
    )
    problem: Problem | None = Field(description="Why this face can't be recognised, or null if it can.")
    picture: str | None = Field(description="On request, a PNG as a data: URL.")
    frames: _Frames = None


class Calibration(BaseModel):
    usable: bool = Field(description="Always true: anything else is a failure, with status 400.")


class Decision(BaseModel):
    match: bool = Field(description="Whether this is the same person.")
    score: Annotated[float | None, _optional("Higher is more alike. Not for a door key.")] = None
    fmr: Annotated[float | None, _optional(f"{_FMR} Not for a door key.")] = None
    threshold: _Threshold = None
    hint: _Hint = None
    sentence: _Sentence = None
    frames: _Frames = None


class DifferenceMap(BaseModel):
    picture: str = Field(description="Face `a`, red where `b` stands out and blue where it lies behind: a data: URL.")
    limit_mm: float = Field(description="The distance at which the colours are full.")
    median_mm: float | None = Field(description="Half of the face lies within this distance. Null with no overlap.")
    p95_mm: float | None = Field(description="95% of it lies within this distance.")
    compared: float = Field(description="The share of the face that both scans show.")


class MappedDecision(Decision):
    difference: DifferenceMap | None = Field(description="On request, where the faces differ.")
    frames_b: _Frames = None


class Named(BaseModel):
    person: str = Field(description="The person's name.")


class Candidate(Named):
    score: float = Field(description="Higher is more alike.")
    fmr: float = Field(description=_FMR)


class Search(BaseModel):
    person: str | None = Field(description="Who this is, or null for a stranger.")
    candidates: Annotated[
        list[Candidate] | None, _optional("The most alike first, whether they match or not. Not for a door key.")
    ] = None
    threshold: _Threshold = None
    hint: _Hint = None
    sentence: _Sentence = None
    frames: _Frames = None


class Person(Named):
    scans: int = Field(description="How many scans are held, were newly stored or were erased.")


class Enrolled(Person):
    created: bool = Field(description="Whether the name was new, rather than added to.")
    frames: _Frames = None


class People(BaseModel):
    people: list[Person] = Field(description="In alphabetical order.")
    total: int = Field(description="How many there are on all pages.")


class StoredScan(BaseModel):
    id: int = Field(description="What `/v1/delete` takes as `scan`.")
    date: datetime | None = Field(description="When it was stored. Null if that was by release 0.1.0.")
    quality: dict[str, Any] | None = Field(description="As for `/v1/inspect`. Null if the scan is damaged.")


class Scans(Named):
    scans: list[StoredScan] = Field(description="The oldest first.")


class _KeyFacts(BaseModel):
    name: str = Field(description="The key's name.")
    role: str = Field(description="door, desk, admin or metrics.")


class Key(_KeyFacts):
    date: datetime | None = Field(description="When it was made. Null for the service's own token.")


class NewKey(_KeyFacts):
    secret: str = Field(description="What to send after `Authorization: Bearer`.")


class Keys(BaseModel):
    keys: list[Key] = Field(description="In alphabetical order.")


class Entry(BaseModel):
    id: int = Field(description="Rises with time.")
    time: datetime | None = Field(description="Null if the entry is damaged.")
    key: str | None = Field(description="The caller's key. Null for the command line and Python.")
    action: str = Field(description="enroll, rename, delete, delete_scan, key_add, key_remove, verify or identify.")
    person: str | None = Field(description="Today's name. Null for nobody, or once they are deleted.")
    person_id: int | None = Field(description="A number that outlasts the name.")
    detail: str = Field(description="The scan, the key or the outcome.")


class Audit(BaseModel):
    entries: list[Entry] = Field(description="The oldest first.")
