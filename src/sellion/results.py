"""What a decision returns."""

from dataclasses import dataclass
from typing import NoReturn

DEFAULT_FMR = 1e-4  # the share of different-person comparisons that may match
DEFAULT_FPIR = 0.01  # the share of strangers' searches that may name somebody
SAME_BURST_FMR = 1e-3  # frames are merged only if they match at this rate
CLEARLY_OTHER_FMR = 0.05  # a pair that this share of strangers outscore is taken for two people


@dataclass(frozen=True)
class Comparison:
    match: bool
    score: float  # higher is more alike
    fmr: float  # the estimated share of different-person pairs that score this high

    def __bool__(self) -> NoReturn:
        raise TypeError("a Comparison is neither true nor false; test its .match")


@dataclass(frozen=True)
class Candidate:
    person: str
    score: float
    fmr: float


@dataclass(frozen=True)
class Identification:
    person: str | None  # None for a stranger
    candidates: tuple[Candidate, ...]  # the most alike first, whether they match or not

    def __bool__(self) -> NoReturn:
        raise TypeError("an Identification is neither true nor false; test whether its .person is None")


def search_fmr(people: int, fpir: float = DEFAULT_FPIR) -> float:
    """The rate per comparison that holds a search among `people` to `fpir`. Never looser than `verify`'s default."""
    if not 0 < fpir < 1:
        raise ValueError(f"a false identification rate lies between 0 and 1, such as 0.01; got {fpir}")
    return min(fpir / max(people, 1), DEFAULT_FMR)
