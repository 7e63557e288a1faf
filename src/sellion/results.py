"""What a decision returns."""

from dataclasses import asdict, dataclass, field
from typing import Any, NoReturn, Self

DEFAULT_FMR = 1e-4  # the share of different-person comparisons that may match
DEFAULT_FPIR = 0.01  # the share of strangers' searches that may name somebody
CLEARLY_OTHER_FMR = 0.05  # a pair that this share of strangers outscore is taken for two people


@dataclass(frozen=True)
class Frames:
    """How many frames of a burst were used, and how many were not for each reason."""

    used: int
    unused: dict[str, int] = field(default_factory=dict)  # by NoFaceError's reasons, and a few more

    def __str__(self) -> str:
        reasons = "".join(f", {count} {reason}" for reason, count in self.unused.items())
        return f"{self.used} of {self.used + sum(self.unused.values())} frames used{reasons}"


class Outcome:
    """What came of a subject, and of its frames if it was a burst. Those are no part of the outcome's value."""

    frames: Frames | None = None
    frames_b: Frames | None = None  # of the second subject in `compare`

    def of(self, frames: Frames | None, frames_b: Frames | None = None) -> Self:
        vars(self).update(frames=frames, frames_b=frames_b)
        return self

    def burst_record(self) -> dict[str, Any]:
        """The frames as plain values, ready for JSON. Nothing, unless there was a burst."""
        return {name: asdict(frames) for name in ("frames", "frames_b") if (frames := getattr(self, name))}


@dataclass(frozen=True)
class Comparison(Outcome):
    match: bool
    score: float  # higher is more alike
    fmr: float  # the estimated share of different-person pairs that score this high; 1e-5 means that or less
    threshold: float  # the score that a match needs

    def __bool__(self) -> NoReturn:
        raise TypeError("a Comparison is neither true nor false; test its .match")


@dataclass(frozen=True)
class Candidate:
    person: str
    score: float
    fmr: float


@dataclass(frozen=True)
class Identification(Outcome):
    person: str | None  # None for a stranger
    candidates: tuple[Candidate, ...]  # the most alike first, whether they match or not
    threshold: float  # the score that names a person

    def __bool__(self) -> NoReturn:
        raise TypeError("an Identification is neither true nor false; test whether its .person is None")


class Enrolment(Outcome, int):
    """The number of new scans that were stored."""

    created = False  # whether the name was new, rather than added to


def search_fmr(people: int, fpir: float = DEFAULT_FPIR) -> float:
    """The rate per comparison that holds a search among `people` to `fpir`. Never looser than `verify`'s default."""
    if not 0 < fpir < 1:
        raise ValueError(f"a false identification rate lies between 0 and 1, such as 0.01; got {fpir}")
    return min(fpir / max(people, 1), DEFAULT_FMR)
