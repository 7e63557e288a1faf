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

    def __str__(self) -> str:
        return f"{percent(self.value)} ({percent(self.low)} to {percent(self.high)})"


@dataclass(frozen=True)
class Decisions:
    """What happens at a method's own default threshold."""

    threshold: float
    stated_fmr: float  # what the model promises there
    fmr: Rate
    fnmr: Rate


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


@dataclass(frozen=True)
class MethodResult:
    fingerprint: str | None  # of the model, method and extractor; None for a score file
    failure_to_acquire: Rate | None
    failures: tuple[Failure, ...]
    verification: Mapping[str, Verification | None]  # by protocol
    identification: Search | None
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
        if fmr not in FMRS:
            raise ValueError(f"rates are measured at fixed false match rates; give one of {FMRS}")
        missed = pairs.fnmr[fmr] if (pairs := self.verification[ALL_PAIRS]) else None
        return missed and Rate(1 - missed.value, 1 - missed.high, 1 - missed.low)


@dataclass(frozen=True)
class Evaluation:
    version: str
    model_fingerprint: str
    settings: Mapping[str, Any]
    scans: int
    people: int
    notes: tuple[str, ...]  # what a reader of the figures must know, such as people shared with training
    methods: Mapping[str, MethodResult]


def as_json(result: Any) -> Any:
    """Any result above as plain dictionaries and lists, without the curves."""
    if is_dataclass(result):
        return {item.name: as_json(getattr(result, item.name)) for item in fields(result) if item.compare}
    if isinstance(result, Mapping):
        return {str(key): as_json(value) for key, value in result.items()}
    return [as_json(value) for value in result] if isinstance(result, tuple | list) else result


def percent(rate: float) -> str:
    """With enough digits that a rate near 0 or 100% is never shown as either."""
    margin = 100 * min(rate, 1 - rate)
    digits = max(1 - math.floor(math.log10(margin)), 1) if margin > 1e-9 else 0
    return f"{100 * rate:.{digits}f}".rstrip("0").rstrip(".") + "%" if digits else f"{100 * rate:.0f}%"
