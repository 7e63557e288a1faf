"""The learned parts of a model. Each is plain arrays, in mm and in the face frame.

The face frame is Zhou et al.'s: the nose tip at the origin, x to the subject's left, y up, z out of the face,
and the line from the tip to the root of the nose leaning 30 degrees back from y.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import scipy

from sellion.geometry.mending import neighbours

NOSE_LEAN_DEGREES = 30.0
LOWEST_FMR = 1e-12
LOWEST_MEASURED_FMR = 1e-5  # thresholds below it are extrapolated
REGIONS = 24
LANDMARKS = (
    "pronasale",
    "sellion",
    "subnasale",
    "pogonion",
    "endocanthion_left",
    "endocanthion_right",
    "exocanthion_left",
    "exocanthion_right",
    "alare_left",
    "alare_right",
    "cheilion_left",
    "cheilion_right",
)
_HALF = {"floats": np.float16}  # a field that a model's file keeps at half precision


@dataclass(frozen=True)
class Network:
    """A perceptron whose hidden units are rectified. Each layer's matrix has its biases as its last row.

    It reads as many of its leading inputs as it was trained on, so new inputs can follow those of older models.
    """

    layers: tuple[np.ndarray, ...] = field(metadata=_HALF)

    @classmethod
    def constant(cls, outputs: np.ndarray) -> "Network":
        return cls((np.array([outputs], np.float32),))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        values = inputs[..., : len(self.layers[0]) - 1]
        for depth, weights in enumerate(self.layers):
            values = (np.maximum(values, 0, out=values) if depth else values) @ weights[:-1]
            values += weights[-1]
        return values


@dataclass(frozen=True)
class Finder:
    """Two networks that each look at a patch of surface and say whether, and how, a face lies in it."""

    rough: Network
    fine: Network


@dataclass(frozen=True)
class Deformable:
    """A coarse face that changes with identity and expression. Its first vertices are the LANDMARKS."""

    mean: np.ndarray  # (V, 3)
    triangles: np.ndarray
    modes: np.ndarray = field(metadata=_HALF)  # (V, 3, M) for weights of N(0, 1): the largest first
    is_identity: np.ndarray  # (M,) false for a mode of expression
    residual_mm: np.ndarray  # (V,) how far faces lie from their best fit
    details: np.ndarray = field(metadata=_HALF)  # (V, D) smooth patterns in a fit's residuals
    segmenter: Network  # from a fit in progress to the log odds that each vertex meets skin

    @cached_property
    def modes_by_row(self) -> np.ndarray:
        """(M, 3 V): the layout in which a few leading modes are quick to sum."""
        return np.ascontiguousarray(self.modes.reshape(-1, self.modes.shape[2]).T)

    @cached_property
    def stretches(self) -> np.ndarray:
        """(3, M) how each mode of identity scales the face along x, y and z, by the linear map that fits it best."""
        mean = self.mean[:400] - self.mean[:400].mean(0)
        return np.einsum("kv,vkm->km", np.linalg.pinv(mean), self.modes[:400]) * self.is_identity

    @cached_property
    def regions(self) -> np.ndarray:
        """(REGIONS, V) weights that average over overlapping parts of the face."""
        centres = self.mean[:REGIONS, None]
        weights = np.exp(-((self.mean - centres) ** 2).sum(2) / (2 * 11.0**2)).round(4)
        return weights / weights.sum(1, keepdims=True)


@dataclass(frozen=True)
class Variation:
    """How the people of the training sources differ, and their whole expressions, as weights of the deformable face."""

    people: np.ndarray  # (K, M), for weights of N(0, 1)
    size_spread: np.ndarray  # one number: of the log size
    gestures: np.ndarray = field(metadata=_HALF)  # (G, M)


@dataclass(frozen=True)
class Reference:
    """The smooth, dense face with which every scan is put in correspondence."""

    vertices: np.ndarray  # (V, 3)
    triangles: np.ndarray
    landmarks: np.ndarray  # (12, 3), in the order of LANDMARKS
    carriers: np.ndarray  # (V, 4) the deformable face's vertices that each one moves with
    shares: np.ndarray  # (V, 4) and how much with each
    rest: np.ndarray  # (V, 3) where each lies on the deformable face's mean
    # One truth value: whether `register` gives its topology. So it is for a user's own, and in a model of format 1.
    is_template: np.ndarray = field(default_factory=lambda: np.array(False))
    whole: "Reference | None" = field(default=None, repr=False, metadata={"stored": False})  # if this is a part of it

    def down_to(self, reach_mm: float, rise: float = 0) -> "Reference":
        """The part that ends this far below the nose tip. Beside the nose its edge rises so much for each mm."""
        x, y, _ = (self.vertices - self.landmarks[0]).T
        kept = y > rise * np.maximum(np.abs(x) - 15, 0) - reach_mm
        triangles = (np.cumsum(kept, dtype=np.int32) - 1)[self.triangles[kept[self.triangles].all(1)]]
        links = self.carriers[kept], self.shares[kept], self.rest[kept]
        return Reference(self.vertices[kept], triangles, self.landmarks, *links, whole=self)

    def deformed(self, moves: np.ndarray) -> np.ndarray:
        """The dense form of the deformable face, given how its own vertices moved from their mean."""
        return self.rest + np.einsum("vk,vkc->vc", self.shares, moves[self.carriers])

    @cached_property
    def size(self) -> float:
        """Of the whole face, against the average adult."""
        if self.whole:
            return self.whole.size
        return float(np.linalg.norm(self.vertices.std(0)) / np.linalg.norm(self.rest.std(0)))

    @cached_property
    def ring(self) -> np.ndarray:
        return neighbours(self.triangles, len(self.vertices))


@dataclass(frozen=True)
class Depths:
    """What Zhou et al.'s method learns, in rows of 1 mm up to the forehead. Any division into stripes follows."""

    counts: np.ndarray = field(metadata=_HALF)  # (rows, levels) how many training points lay at each depth
    separation: np.ndarray  # (rows,) how well each row tells people apart
    fading: np.ndarray = field(default_factory=lambda: np.array(False))  # one truth value, for `normalize`


@dataclass(frozen=True)
class Eigenfaces:
    """Principal components of the corresponded x, y, z of some of the reference's vertices."""

    reach_mm: np.ndarray  # one number: how far below the nose tip they go
    rise: np.ndarray  # one number: how steeply their lower edge climbs the cheeks
    mean: np.ndarray  # (3 V,)
    levels: np.ndarray  # (K, 3 V) int8: the axes are most of a model, and smooth enough for 8 bits
    steps: np.ndarray  # (K, 1) between the levels
    spreads: np.ndarray  # (K,)
    procedure: np.ndarray  # the words of the `Procedure` by which faces are put in correspondence for it

    @cached_property
    def axes(self) -> np.ndarray:
        """(K, 3 V) orthonormal."""
        return self.levels * self.steps

    def coefficients(self, points: np.ndarray, count: int) -> np.ndarray:
        """Russ et al.'s equation 7, for a face's (V, 3) match to the reference."""
        return self.axes[:count] @ (points.ravel() - self.mean)

    def face(self, coefficients: np.ndarray) -> np.ndarray:
        """Their equation 1."""
        return (self.mean + coefficients.astype(np.float32) @ self.axes[: len(coefficients)]).reshape(-1, 3)


@dataclass(frozen=True)
class Embedding:
    """The default method: from a fit to groups of coordinates, the variance of each group, and a quality offset."""

    centre: np.ndarray  # (F,)
    projection: np.ndarray = field(metadata=_HALF)  # (F, groups * 16)
    encoder: Network  # gives the variances, and corrects the projection for what was seen
    calibration: Network  # gives the offset, which each of the scan's scores loses
    gains: np.ndarray  # (2,) how much closeness counts for, and variance against
    # How the coordinates move with size, and the weights that measure it in them. None, if it can't do without size.
    size_axes: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    size_cost: np.ndarray = field(default_factory=lambda: np.zeros((), np.float32))  # what a score then loses


@dataclass(frozen=True)
class Thresholds:
    """The false match rate at each score."""

    scores: np.ndarray  # ascending
    log_rates: np.ndarray  # base 10, descending

    def threshold(self, fmr: float) -> float:
        if not LOWEST_FMR <= fmr < 1:
            raise ValueError(f"a false match rate lies between {LOWEST_FMR} and 1, such as 1e-4; got {fmr}")
        return float(np.interp(-np.log10(fmr), -self.log_rates, self.scores))

    def fmr(self, score: float) -> float:
        return float(10 ** np.interp(score, self.scores, self.log_rates))

    def fmr_bound(self, score: float) -> float:
        """The rate to report, which claims no more than was measured."""
        return max(self.fmr(score), LOWEST_MEASURED_FMR)

    def normal_scores(self, scores: np.ndarray | float) -> np.ndarray:
        """Scores on the scale where those of the strangers who set the thresholds are N(0, 1)."""
        return np.asarray(np.interp(scores, *self._normal_scale))

    def from_normal_scores(self, normal_scores: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(normal_scores, *self._normal_scale[::-1]))

    @cached_property
    def _normal_scale(self) -> np.ndarray:
        """Scores, and their normal scores, which go on in a straight line at both ends."""
        table = np.array([self.scores, -scipy.special.ndtri(10 ** self.log_rates.astype(float))])[:, 1:]
        low, high = table[:, :1] - table[:, 2:3], table[:, -1:] - table[:, -9:-8]
        return np.hstack([table[:, :1] + 1e6 * low, table, table[:, -1:] + 1e6 * high])
