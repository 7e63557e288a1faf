"""What the three methods have in common."""

from abc import ABC, abstractmethod

import numpy as np

from sellion.registration.fit import Fit
from sellion.scans.scan import Scan


class Method(ABC):
    """Turns a fitted face into a row of `width` int16 numbers, and scores rows against each other."""

    width: int
    least_coverage = 0.33  # of the face, with skin in view
    by_shape = False  # whether it can compare faces whose size is unknown
    finds_face = False  # whether it takes whole scans, by `encode_scan`, with no face finder

    @abstractmethod
    def encode(self, fit: Fit) -> np.ndarray:
        """The face's row. Raises NoFaceError if the method can't use the face."""

    def encode_scan(self, scan: Scan) -> np.ndarray:
        """As `encode`, for a method that `finds_face`."""
        raise NotImplementedError

    @abstractmethod
    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """A float32 matrix in which higher is more alike, and each cell depends on its own pair alone."""

    def keys(self, rows: np.ndarray) -> np.ndarray:
        """For each row, a few numbers of 7 bits whose Euclidean distance can shortlist a search. Or none."""
        return np.zeros((len(rows), 0), np.int8)

    def merge(self, rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """One row for each run of one person's rows, which begin at the ascending `starts`."""
        counts = np.diff(starts, append=len(rows))
        merged, several = rows[starts], counts > 1
        if several.any():
            counts = counts[several]
            chosen = rows[np.repeat(several, np.diff(starts, append=len(rows)))]
            merged[several] = self._blend(chosen.astype(np.float32), np.cumsum(counts) - counts, counts[:, None])
        return merged

    def _blend(self, rows: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return as_row(np.add.reduceat(rows, starts) / counts)


def as_row(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(-32767, 32767).astype(np.int16)
