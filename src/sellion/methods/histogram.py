"""Zhou et al.'s depth histograms (their section 3)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sellion.errors import NoFaceError
from sellion.geometry.heightmap import HeightMap
from sellion.methods import distances
from sellion.methods.method import Method, as_row
from sellion.model.parts import Depths
from sellion.registration.fit import Fit
from sellion.registration.normalize import normalize
from sellion.registration.surface import Surface

# The paper leaves the rectangle open. This one runs from the upper lip to the forehead: the jaw moves too much.
LEFT_MM, BOTTOM_MM, TOP_MM = -45.0, -20, 64
DEEPEST_MM, LEVEL_MM, LEVELS = -100.0, 0.25, 520  # the depths that `Depths.counts` tells apart
_REGION = HeightMap.empty(LEFT_MM, BOTTOM_MM + 0.25, 1.0, (TOP_MM - BOTTOM_MM, 91))
_PERCENTILES = (0.5, 99.5)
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

    def __post_init__(self) -> None:
        if not (1 <= self.stripes <= TOP_MM - BOTTOM_MM and 1 <= self.bins <= 64):
            raise ValueError(f"stripes must be 1 to {TOP_MM - BOTTOM_MM}, and bins 1 to 64")

    @property
    def width(self) -> int:  # type: ignore[override]
        return self.stripes * self.bins

    def encode(self, fit: Fit) -> np.ndarray:
        return self.encode_region(face_region(fit.surface))

    def encode_region(self, depths: np.ndarray) -> np.ndarray:
        """Equation 2, for what `face_region` gives."""
        share, low, high, weights = self._layout
        stripe, row = np.nonzero(share)
        position = (depths[row] - low[stripe, None]) / (high - low)[stripe, None]
        inside = (position >= 0) & (position < 1)
        which = np.nonzero(inside)[0]
        cell = stripe[which] * self.bins + (position[inside] * self.bins).astype(int)
        counts = np.bincount(cell, share[stripe, row][which], self.width).reshape(self.stripes, self.bins)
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
        totals = np.cumsum(self._share @ self.depths.counts, 1)
        return DEEPEST_MM + LEVEL_MM * ((totals < totals[:, -1:] * percentile / 100).sum(1) + 0.5)

    @cached_property
    def _share(self) -> np.ndarray:
        """(stripes, rows): how much of each 1 mm row lies in each stripe, from the bottom up."""
        rows = np.arange(len(self.depths.separation) + 1)
        density = self.depths.separation if self.uneven else np.ones(len(rows) - 1)
        climb = np.append(0, np.cumsum(density))
        edges = np.interp(np.linspace(0, climb[-1], self.stripes + 1), climb, rows)
        return (np.minimum(edges[1:, None], rows[1:]) - np.maximum(edges[:-1, None], rows[:-1])).clip(0).round(6)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        share = self._share
        low, high = map(self.candidate_limits, _PERCENTILES)
        hairy = share @ _REGION.y / share.sum(1) > _BROW_MM
        high[hairy] = high[~hairy][-1]
        separation = share @ self.depths.separation / share.sum(1)
        weights = np.minimum(separation / separation.mean(), 3.9) if self.weighted else np.ones(self.stripes)
        return share, np.minimum(low, high - 1), high, weights


def face_region(surface: Surface) -> np.ndarray:
    """The depths of the normalised face within the rectangle, at 1 mm, from the bottom up."""
    pose = normalize(surface.heights, surface.size)
    return _REGION.drawn(*surface.heights.cropped(-62, 62, BOTTOM_MM - 16, TOP_MM + 16).mesh(), pose).z
