"""Zhou et al.'s depth histograms (their section 3)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.rigid import apply
from sellion.methods import distances
from sellion.methods.method import Method, as_row
from sellion.model.parts import Depths
from sellion.registration.fit import Fit
from sellion.registration.normalize import normalize
from sellion.registration.surface import PITCH_MM, Surface, front_of
from sellion.registration.unaided import normalize_unaided
from sellion.scans.scan import Scan

# The paper leaves the rectangle open, but for saying that it runs from the jaw to the forehead.
LEFT_MM, TOP_MM = -45.0, 64
ROWS = {"upper": 84, "whole": 134}  # of 1 mm, down to the upper lip or the chin: the jaw moves too much
DEEPEST_MM, LEVEL_MM, LEVELS = -100.0, 0.25, 520  # the depths that `Depths.counts` tells apart
PUBLISHED = "region=whole,percentile=99.95,points=scan,finder=no,smooth=no"
_BROW_MM = 48.0  # hair disturbs the stripes above this
_WHOLE = 8192  # a share of 1 in a row


@dataclass(frozen=True)
class Histogram(Method):
    depths: Depths
    stripes: int = 67
    bins: int = 12
    metric: Literal["cityblock", "euclidean", "correlation"] = "cityblock"
    weighted: bool = False  # weigh each stripe by how well it tells people apart
    uneven: bool = False  # make such stripes thinner
    region: Literal["upper", "whole"] = "upper"
    percentile: float = 99.5  # of the upper depth limit; the lower is as far from the other end
    points: Literal["grid", "scan"] = "grid"  # what is counted: an even grid over the surface, or the scan's own
    finder: bool = True  # or else the paper's steps find the nose in the whole scan
    smooth: bool = True  # whether they also work on a bridged and smoothed image

    def __post_init__(self) -> None:
        if not (1 <= self.stripes <= self._rows and 1 <= self.bins <= 64 and 50 < self.percentile <= 100):
            raise ValueError(f"stripes must be 1 to {self._rows}, bins 1 to 64, and the percentile above 50, up to 100")
        if self._rows > len(self.depths.counts):
            raise ValueError("this model has no depth limits for the whole face; train it again")
        if self.finder and (self.points == "scan" or not self.smooth):
            raise ValueError("points=scan and smooth=no need finder=no, since the finder gives a resampled surface")

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.stripes * self.bins

    @property
    def finds_face(self) -> bool:  # type: ignore[override]
        return not self.finder

    def encode(self, fit: Fit) -> np.ndarray:
        return self.encode_region(face_region(fit.surface, self._rows, bool(self.depths.fading)))

    def encode_scan(self, scan: Scan) -> np.ndarray:
        return self.encode_normalised(scan, normalize_unaided(scan, self.smooth))

    def encode_normalised(self, scan: Scan, normal_from_scan: np.ndarray) -> np.ndarray:
        if self.points == "grid":
            return self.encode_region(_region_of(front_of(scan, normal_from_scan, PITCH_MM)[0], np.eye(4), self._rows))
        x, y, z = apply(normal_from_scan, scan.points.reshape(-1, 3)).T
        above = y - (TOP_MM - self._rows)
        inside = (np.abs(x) <= -LEFT_MM) & (above >= 0) & (above < self._rows)
        return self._histograms(np.searchsorted(self._edges[1:-1], above[inside]), z[inside], np.ones(inside.sum()))

    def encode_region(self, depths: np.ndarray) -> np.ndarray:
        """For what `face_region` gives."""
        stripe, row = np.nonzero(self._share)
        return self._histograms(stripe[:, None], depths[-self._rows :][row], self._share[stripe, row][:, None])

    def _histograms(self, stripe: np.ndarray, depths: np.ndarray, counting_for: np.ndarray) -> np.ndarray:
        """Equation 2."""
        low, high, weights = self._layout
        position = (depths - low[stripe]) / (high - low)[stripe]
        inside = (position >= 0) & (position < 1)
        stripe, counting_for = (np.broadcast_to(each, inside.shape)[inside] for each in (stripe, counting_for))
        cell = stripe * self.bins + (position[inside] * self.bins).astype(int)
        counts = np.bincount(cell, counting_for, self.width).reshape(self.stripes, self.bins)
        totals = counts.sum(1, keepdims=True)
        # Two scans that lack the same stripes would agree on them perfectly.
        if (totals > 0).mean() < 0.75:
            raise NoFaceError(
                "too little of the face is there for depth histograms; scan it from lip to brow", "partial"
            )
        return as_row(counts / np.maximum(totals, 1e-9) * weights[:, None] * _WHOLE).ravel()

    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Equations 3 to 5, negated."""
        if self.metric == "correlation":
            apart, unit = distances.cosine(probes, references, centred=True), 1
        else:
            measure = distances.city_block if self.metric == "cityblock" else distances.euclidean
            apart, unit = measure(probes, references), _WHOLE
        apart *= -1 / unit
        return apart

    def candidate_limits(self, percentile: float) -> np.ndarray:
        """Each stripe's depth at a percentile of the training points (the paper's figure 9)."""
        totals = np.cumsum(self._share @ self.depths.counts[-self._rows :], 1)
        return DEEPEST_MM + LEVEL_MM * ((totals < totals[:, -1:] * percentile / 100).sum(1) + 0.5)

    @property
    def _rows(self) -> int:
        return ROWS[self.region]

    @cached_property
    def _edges(self) -> np.ndarray:
        """Of the stripes, in mm from the bottom."""
        climb = np.append(0, np.cumsum(self.depths.separation[-self._rows :] if self.uneven else np.ones(self._rows)))
        return np.interp(np.linspace(0, climb[-1], self.stripes + 1), climb, np.arange(self._rows + 1))

    @cached_property
    def _share(self) -> np.ndarray:
        """(stripes, rows): how much of each 1 mm row lies in each stripe, from the bottom up."""
        edges, rows = self._edges, np.arange(self._rows + 1)
        return (np.minimum(edges[1:, None], rows[1:]) - np.maximum(edges[:-1, None], rows[:-1])).clip(0).round(6)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each stripe's depth limits and weight."""
        share = self._share
        low, high = self.candidate_limits(100 - self.percentile), self.candidate_limits(self.percentile)
        hairy = share @ _grid(self._rows).y / share.sum(1) > _BROW_MM
        high[hairy] = high[~hairy][-1]
        separation = share @ self.depths.separation[-self._rows :] / share.sum(1)
        weights = np.minimum(separation / separation.mean(), 3.9) if self.weighted else np.ones(self.stripes)
        return np.minimum(low, high - 1), high, weights


def face_region(surface: Surface, rows: int = ROWS["whole"], fading: bool = False) -> np.ndarray:
    """The depths of the normalised face within the rectangle, at 1 mm, from the bottom up."""
    return _region_of(surface.heights, normalize(surface.heights, surface.size, fading=fading), rows)


def _region_of(face: HeightMap, normal_from_face: np.ndarray, rows: int) -> np.ndarray:
    return _grid(rows).drawn(*face.cropped(-62, 62, TOP_MM - rows - 16, TOP_MM + 16).mesh(), normal_from_face).z


def _grid(rows: int) -> HeightMap:
    return HeightMap.empty(LEFT_MM, TOP_MM - rows + 0.25, 1.0, (rows, 91))
