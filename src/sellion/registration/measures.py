"""The quality measures of a fit, each scaled to about unit spread, as the model's networks take them."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from sellion.registration.fit import Fit

_EXPRESSIONS = 24


@dataclass(frozen=True)
class Measures:
    """Each field is a float32 vector. A region is a row of `Deformable.regions`."""

    seen: np.ndarray  # each region's mean inlier weight
    residual: np.ndarray  # the log of each region's mean residual
    sensor: np.ndarray  # the logs of the noise and of the spacing, and whether the viewpoint is unknown
    expression: np.ndarray  # the leading weights, and the spread of all
    covered: np.ndarray  # the share of each region that lies under something else
    roughness: np.ndarray  # how much detail the surface has, at two scales

    @classmethod
    def of(cls, fit: "Fit") -> "Measures":
        regions, surface = fit.model.regions, fit.surface
        seen, residual, covered = np.array([fit.inliers, fit.inliers * np.abs(fit.residuals), fit.covered]) @ regions.T
        sensor = [surface.noise_mm + 0.05, max(surface.spacing_mm, 0.7), 1 + math.isnan(surface.sensor[0])]
        expression = fit.weights[~fit.model.is_identity]
        return cls(
            seen=3 * seen - 2,
            residual=2 * np.log(residual / (seen + 0.02) + 0.05) + 3,
            sensor=2 * np.log(sensor, dtype=np.float32),
            expression=np.append(expression[:_EXPRESSIONS], 4 * expression.std() - 2),
            covered=3 * covered,
            roughness=_roughness(surface.heights.z),
        )

    @property
    def summary(self) -> np.ndarray:
        """The measures that every model's networks take first."""
        return np.concatenate([self.seen, self.residual, self.sensor, self.expression], -1)

    @property
    def vector(self) -> np.ndarray:
        return np.concatenate([self.summary, self.covered, self.roughness], -1)


def _roughness(z: np.ndarray) -> np.ndarray:
    """Usual and high second differences in the middle of the face. Filters and facets change them in their own ways."""
    levels = []
    for step in (1, 3):
        bends = np.abs(np.diff(z[40:118:step, 30:79:3], 2, axis=0)).ravel()
        bends = np.sort(np.append(bends[np.isfinite(bends)], 0))
        levels += [bends[len(bends) * 3 // 10], bends[len(bends) * 9 // 10]]
    return np.log(np.array(levels, np.float32) + 0.03)
