"""What an evaluation returns. A rate is None where the data is too small to show it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from sellion.evaluation.metrics import Curve

ALL_PAIRS, GALLERY = "all against all", "gallery against probes"
FMRS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
FPIRS = (1e-1, 1e-2, 1e-3)
RANKS = (1, 5, 10, 20)
UNREADABLE = "unreadable"  # the reason of a scan that can't be read


def _for_plots() -> Any:
    return field(repr=False, compare=False)


@dataclass(frozen=True)
class Rate:
    """A share from 0 to 1, and its 95% confidence interval."""

    value: float
    low: float
    high: float
    draws: np.ndarray = field(default_factory=lambda: np.zeros(0), repr=False, compare=False)  # in each resampling

    def __str__(self) -> str:
        return f"{percent(self.value)} ({percent(self.low)} to {percent(self.high)})"

    def complement(self) -> "Rate":
        return Rate(1 - self.value, 1 - self.high, 1 - self.low, 1 - self.draws)


@dataclass(frozen=True)
class Difference:
    """One rate minus another of the same people, and its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{points(self.value)} points ({points(self.low)} to {points(self.high)})"


@dataclass(frozen=True)
class Decisions:
    """What happens at a method's own threshold for the evaluation's `fmr`."""

    threshold: float
    stated_fmr: float  # what the model promises there
    fmr: Rate
    fnmr: Rate


@dataclass(frozen=True)
class GalleryDecisions:
    """What `verify` and `identify` would answer, with the gallery scans enrolled."""

    stated_fmr: float
    fmr: Rate | None
    fnmr: Rate | None
    stated_fpir: float
    fpir: Rate | None
    fnir: Rate | None


@dataclass(frozen=True)
class OperatingPoint:
    """A threshold from the development scans, and its error rates on the evaluation scans."""

    threshold: float
    fmr: Rate
    fnmr: Rate
    hter: Rate  # their mean


@dataclass(frozen=True)
class HeldOut:
    development_people: int
    evaluation_people: int
    at_eer: OperatingPoint
    target_fmr: float
    at_fmr: OperatingPoint | None  # None where the development scans are too few to show that rate


@dataclass(frozen=True)
class Verification:
    """One against one. Rates count failures as errors unless their name says otherwise."""

    genuine: int  # comparisons, failed ones included
    impostor: int  # completed comparisons
    eer: Rate
    eer_without_failures: Rate | None
    fnmr: Mapping[float, Rate | None]  # by FMR
    fnmr_without_failures: Mapping[float, Rate | None]
    thresholds: Mapping[float, float]  # scores that give those FMRs on this data
    at_default: Decisions | None
    curve: Curve = _for_plots()  # noqa: RUF009


@dataclass(frozen=True)
class Search:
    """One against all, in a closed set and an open one."""

    gallery_people: int
    probes: int  # of people in the gallery
    rank: Mapping[int, Rate | None]
    rank_without_failures: Mapping[int, Rate | None]
    not_enrolled: Mapping[str, int]  # people whose gallery scans all failed, and how many probes lose their rank by it
    stranger_searches: int
    fnir: Mapping[float, Rate | None]  # at rank 1, by FPIR
    cmc: np.ndarray = _for_plots()  # noqa: RUF009
    open_set: Curve = _for_plots()  # noqa: RUF009


@dataclass(frozen=True)
class Group:
    """The scans that have one label of a condition."""

    scans: int
    failure_to_acquire: Rate | None
    rank_1: Rate | None  # as probes
    against_gallery: Verification | None
    among_themselves: Verification | None


@dataclass(frozen=True)
class Failure:
    scan: str
    reason: str
    message: str


@dataclass(frozen=True)
class Pair:
    probe: str
    reference: str
    score: float
    is_error: bool | None  # at the method's `threshold`, if it has one


@dataclass(frozen=True)
class MethodResult:
    fingerprint: str | None  # of the model, method and extractor; None for the user's own
    threshold: float | None  # its own, or else the development scans' for the `fmr`, or else for their EER
    failure_to_acquire: Rate | None
    failures: tuple[Failure, ...]
    verification: Mapping[str, Verification | None]  # by protocol
    identification: Search | None
    held_out: HeldOut | None
    through_gallery: GalleryDecisions | None
    conditions: Mapping[str, Mapping[str, Group]]  # by column, then label
    worst_genuine: tuple[Pair, ...]
    worst_impostor: tuple[Pair, ...]

    @property
    def eer(self) -> Rate | None:
        """All against all."""
        return pairs.eer if (pairs := self.verification[ALL_PAIRS]) else None

    @property
    def rank_1(self) -> Rate | None:
        return self.identification.rank[1] if self.identification else None

    @property
    def at_default(self) -> Decisions | None:
        """All against all."""
        return pairs.at_default if (pairs := self.verification[ALL_PAIRS]) else None

    def verification_rate(self, fmr: float = 1e-3) -> Rate | None:
        """One minus the FNMR, all against all."""
        rates = pairs.fnmr if (pairs := self.verification[ALL_PAIRS]) else dict.fromkeys(FMRS)
        if fmr not in rates:
            raise ValueError(f"rates were measured at {tuple(rates)}; give one of those, or evaluate with this `fmr`")
        return missed.complement() if (missed := rates[fmr]) else None

    @property
    def hter(self) -> Rate | None:
        """On the evaluation scans, at the threshold of the development scans' EER."""
        return self.held_out.at_eer.hter if self.held_out else None


@dataclass(frozen=True)
class Contrast:
    """The second method's figures minus the first's. A difference is clear where its interval leaves out 0."""

    first: str
    second: str
    eer: Difference | None
    verification_rate: Difference | None
    rank_1: Difference | None
    hter: Difference | None


@dataclass(frozen=True)
class Evaluation:
    version: str
    model_fingerprint: str
    settings: Mapping[str, Any]
    scans: int
    people: int
    notes: tuple[str, ...]  # what a reader of the figures must know, such as people shared with training
    methods: Mapping[str, MethodResult]
    differences: tuple[Contrast, ...]  # between each two methods


def as_json(result: Any) -> Any:
    """Any result above as plain dictionaries and lists, without the curves."""
    if is_dataclass(result):
        return {item.name: as_json(getattr(result, item.name)) for item in fields(result) if item.compare}
    if isinstance(result, Mapping):
        return {str(key): as_json(value) for key, value in result.items()}
    return [as_json(value) for value in result] if isinstance(result, tuple | list) else result


def points(difference: float) -> str:
    return f"{100 * difference:+.3g}" if abs(difference) > 1e-7 else "0"


def percent(rate: float) -> str:
    """With enough digits that a rate near 0 or 100% is never shown as either."""
    margin = 100 * min(rate, 1 - rate)
    digits = max(1 - math.floor(math.log10(margin)), 1) if margin > 1e-9 else 0
    return f"{100 * rate:.{digits}f}".rstrip("0").rstrip(".") + "%" if digits else f"{100 * rate:.0f}%"
