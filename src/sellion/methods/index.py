"""The people of a gallery in memory: shortlisting, and scores normalised against the others as a cohort."""

from typing import Literal

import numpy as np

from sellion.geometry.jit import kernel
from sellion.methods.method import Method
from sellion.methods.normalisation import s_norm
from sellion.model.parts import Thresholds

_COHORT = 512  # about this many people, where there are more
_SHORTLIST = 2048
_RUN = 2**17  # keys that are measured at once
_HASHED = 32  # of a row's leading numbers
_MULTIPLIERS = np.cumprod(np.full(_HASHED, 2654435761, np.uint32), dtype=np.uint32)


class Index:
    """One merged row per person, under an integer id. It does no locking of its own."""

    def __init__(self, method: Method, thresholds: Thresholds) -> None:
        self._method, self._thresholds = method, thresholds
        self._slots: dict[int, int] = {}
        self._ids = np.zeros(0, np.int64)
        self._rows = np.zeros((0, method.width), np.int16)
        self._keys = method.keys(self._rows)
        self._hashes = np.zeros(0, np.uint32)
        self._cohort: np.ndarray | None = None  # slots, until the next change

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, person: int) -> bool:
        return person in self._slots

    @property
    def ids(self) -> np.ndarray:
        return self._ids[: len(self)]

    def put(self, people: np.ndarray, rows: np.ndarray) -> None:
        """Adds or replaces people. `rows` holds all of each one's scans, and `people` each row's id, in runs."""
        if not len(people):
            return
        starts = np.flatnonzero(np.append(True, people[1:] != people[:-1]))
        people, rows = people[starts], self._method.merge(rows, starts)
        slots = np.array([self._slots.setdefault(person, len(self._slots)) for person in people.tolist()])
        if len(self) > len(self._ids):  # untouched spare rows cost no memory
            self._ids, self._rows, self._keys, self._hashes = (
                _grown(array, 2 * len(self), "F" if array is self._keys else "C") for array in self._columns
            )
        self._ids[slots], self._rows[slots], self._keys[slots] = people, rows, self._method.keys(rows)
        leading = rows[:, :_HASHED].astype(np.uint32)
        self._hashes[slots] = leading @ _MULTIPLIERS[: leading.shape[1]]
        self._cohort = None

    def drop(self, person: int) -> None:
        if (slot := self._slots.pop(person, None)) is not None:
            last, self._cohort = len(self), None
            if slot != last:
                self._slots[int(self._ids[last])] = slot
            for array in self._columns:
                array[slot], array[last] = array[last], 0

    def verify(self, probe: np.ndarray, person: int) -> float:
        """The probe's normalised score against one person."""
        return self.verify_each(probe, [person])[person]

    def verify_each(self, probe: np.ndarray, people: list[int]) -> dict[int, float]:
        scores = self._normalised(probe, np.array([self._slots[person] for person in people]))
        return dict(zip(people, scores.tolist(), strict=True))

    def bare_scores(self, probes: np.ndarray) -> np.ndarray:
        """Against everyone, in the order of `ids`, and not normalised."""
        return self._method.scores(probes, self._rows[: len(self)])

    def search(self, probe: np.ndarray, count: int, without: int | None = None) -> list[tuple[int, float]]:
        """The ids and normalised scores of up to `count` people, the most alike first, as if one were not there."""
        own_slot = -1 if without is None else self._slots.get(without, -1)
        if not len(self):
            return []
        if self._keys.shape[1] and len(self) > 2 * _SHORTLIST:
            slots = _closest(_squared_distances(self._keys.T, len(self), self._method.keys(probe[None])[0]))
            raw = self._method.scores(probe[None], self._rows.take(slots, 0))[0]
        else:
            slots, raw = np.arange(len(self)), self.bare_scores(probe[None])[0]
        slots = slots[np.argsort(-raw, kind="stable")]
        slots = slots[slots != own_slot][: max(count, 5)]
        scores = self._normalised(probe, slots, own_slot)
        return [(int(self._ids[slots[i]]), float(scores[i])) for i in np.argsort(-scores, kind="stable")[:count]]

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self._ids, self._rows, self._keys, self._hashes

    def look_alikes(self, person: int, count: int) -> list[tuple[int, float]]:
        """As `search`, for a member among the others."""
        return self.search(self._rows[self._slots[person]], count, without=person)

    def _normalised(self, probe: np.ndarray, slots: np.ndarray, own_slot: int = -1) -> np.ndarray:
        """The cohort is chosen by what its rows hold, so every server has the same one, whoever came first."""
        if (cohort := self._cohort) is None:
            highest = (2**32 - 1) * _COHORT // max(len(self), _COHORT)
            cohort = self._cohort = np.flatnonzero(self._hashes[: len(self)] <= highest)
        against = self._method.scores(np.vstack([probe, self._rows[slots]]), np.vstack([self._rows[cohort], probe]))
        return np.array(
            [
                s_norm(
                    self._thresholds, against[i, -1], against[[0, i], :-1][:, (cohort != slot) & (cohort != own_slot)]
                )
                for i, slot in enumerate(slots, 1)
            ]
        )


def _grown(array: np.ndarray, length: int, order: Literal["C", "F"]) -> np.ndarray:
    grown = np.zeros((length, *array.shape[1:]), array.dtype, order)
    grown[: len(array)] = array
    return grown


def _closest(squares: np.ndarray) -> np.ndarray:
    """The shortlist, and any that tie with its last. A sample gives a first cut, which spares a long sort."""
    every = _SHORTLIST // 64
    rank = _SHORTLIST * 3 // 2 // every
    near = np.flatnonzero(squares <= np.partition(squares[::every], rank)[rank])
    if len(near) < _SHORTLIST:
        near = np.arange(len(squares))
    return near[squares[near] <= np.partition(squares[near], _SHORTLIST - 1)[_SHORTLIST - 1]]


@kernel
def _squared_distances(keys: np.ndarray, count: int, probe: np.ndarray) -> np.ndarray:
    """To the first so many columns of `keys`, whose rows come in fours. Far ones all get the greatest value."""
    squares = np.zeros(count, np.uint16)
    for start in range(0, count, _RUN):
        out = squares[start : start + _RUN]
        for k in range(0, len(keys), 4):
            a, b, c, d = keys[k, start:], keys[k + 1, start:], keys[k + 2, start:], keys[k + 3, start:]
            p, q, r, s = probe[k], probe[k + 1], probe[k + 2], probe[k + 3]
            for i in range(len(out)):
                w, x, y, z = a[i] - p, b[i] - q, c[i] - r, d[i] - s
                out[i] += min(np.uint16(w * w + x * x + y * y + z * z), np.uint16(~out[i]))
    return squares
