"""What a reply holds. The descriptions are the API's reference."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from sellion.results import Frames

_Frames = Annotated[
    Frames | None,
    Field(
        description="Only for a burst: how many frames were `used`, and how many `unused` for each reason.",
        exclude_if=lambda frames: frames is None,
    ),
]


class Problem(BaseModel):
    error: str = Field(description="What was wrong, and what to do next.")
    reason: str = Field(description="A stable code, such as `unreadable`, `no_face` or `conflict`.")


class Health(BaseModel):
    status: str = Field(description="Always `ok`: the service listens only once it is ready.")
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


class _Likeness(BaseModel):
    score: float = Field(description="Higher is more alike.")
    fmr: float = Field(description="The estimated share of different-person pairs that score this high.")


class Decision(_Likeness):
    match: bool = Field(description="Whether this is the same person.")
    frames: _Frames = None


class DifferenceMap(BaseModel):
    picture: str = Field(description="Face `a`, red where `b` stands out and blue where it lies behind: a data: URL.")
    limit_mm: float = Field(description="The distance at which the colours are full.")


class MappedDecision(Decision):
    difference: DifferenceMap | None = Field(description="On request, where the faces differ.")
    frames_b: _Frames = None


class Candidate(_Likeness):
    person: str = Field(description="The person's name.")


class Search(BaseModel):
    person: str | None = Field(description="Who this is, or null for a stranger.")
    candidates: list[Candidate] = Field(description="The most alike first, whether they match or not.")
    frames: _Frames = None


class Person(BaseModel):
    person: str = Field(description="The person's name.")
    scans: int = Field(description="How many scans are held, were newly stored or were erased.")


class Enrolled(Person):
    created: bool = Field(description="Whether the name was new, rather than added to.")
    frames: _Frames = None


class People(BaseModel):
    people: list[Person] = Field(description="Everyone in the gallery.")
