"""The people of a gallery in memory: shortlisting, and scores normalised against the others as a cohort."""

import numpy as np

from sellion.geometry.jit import kernel
from sellion.methods.method import Method
from sellion.model.parts import Calibration

_COHORT = 512
_SHORTLIST = 2048
_KEY_SHIFT = 5  # keys are a row's leading numbers, cut to 8 bits
_ALIASES = 3
_PRIOR_PEOPLE = 12  # a cohort of this many counts as much as the model's own calibration


class Roster:
    """One merged row per person, under an integer id. It does no locking of its own."""

    def __init__(self, method: Method, calibration: Calibration) -> None:
        self._method, self._calibration = method, calibration
        self._slots: dict[int, int] = {}
        self._ids = np.zeros(0, np.int64)
        self._rows = np.zeros((0, method.width), np.int16)
        self._keys = np.zeros((0, method.key_width), np.int8)

    def __len__(self) -> int:
        return len(self._slots)

    def __contains__(self, person: int) -> bool:
        return person in self._slots

    @property
    def ids(self) -> np.ndarray:
        return self._ids[: len(self)]

    def row(self, person: int) -> np.ndarray:
        return self._rows[self._slots[person]].copy()

    def put(self, people: np.ndarray, rows: np.ndarray) -> None:
        """Adds or replaces people. `rows` holds all of each one's scans, and `people` each row's id, in runs."""
        if not len(people):
            return
        starts = np.flatnonzero(np.append(True, people[1:] != people[:-1]))
        people, rows = people[starts], self._method.merge(rows, starts)
        slots = np.array([self._slots.setdefault(person, len(self._slots)) for person in people.tolist()])
        if len(self) > len(self._ids):  # untouched spare rows cost no memory
            self._ids, self._rows, self._keys = (_grown(a, 2 * len(self)) for a in (self._ids, self._rows, self._keys))
        self._ids[slots], self._rows[slots], self._keys[slots] = people, rows, self._key(rows)

    def drop(self, person: int) -> None:
        if (slot := self._slots.pop(person, None)) is not None:
            last = len(self)
            if slot != last:
                self._slots[int(self._ids[last])] = slot
            for array in (self._ids, self._rows, self._keys):
                array[slot], array[last] = array[last], 0

    def verify(self, probe: np.ndarray, person: int) -> float:
        """The probe's normalised score against one person."""
        return float(self._normalised(probe, np.array([self._slots[person]]))[0])

    def search(self, probe: np.ndarray, count: int) -> list[tuple[int, float]]:
        """The ids and normalised scores of up to `count` people, the most alike first."""
        if not len(self):
            return []
        if self._method.key_width and len(self) > 2 * _SHORTLIST:
            slots = _closest(self._keys[: len(self)], self._key(probe), _SHORTLIST)
            raw = self._method.scores(probe[None], self._rows[slots])[0]
        else:
            slots, raw = np.arange(len(self)), self._method.scores(probe[None], self._rows[: len(self)])[0]
        slots = slots[np.argsort(-raw, kind="stable")[: max(count, 5)]]
        scores = self._normalised(probe, slots)
        return [(int(self._ids[slots[i]]), float(scores[i])) for i in np.argsort(-scores, kind="stable")[:count]]

    def _key(self, rows: np.ndarray) -> np.ndarray:
        return (rows[..., : self._method.key_width] >> _KEY_SHIFT).clip(-127, 127).astype(np.int8)

    def _normalised(self, probe: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Lowers each score by how much better than expected both faces match the other people."""
        rows, size = self._rows[slots], min(len(self), _COHORT)
        cohort = np.arange(size) * len(self) // size
        against = self._method.scores(np.vstack([probe, rows]), np.vstack([self._rows[cohort], probe]))
        scores = against[1:, -1].astype(float)
        same = self._calibration.threshold(1e-6)
        for i, slot in enumerate(slots):
            others = np.flatnonzero(cohort != slot)
            # A few who match this person are the same face under other names. Many are a population of look-alikes.
            likeliest = np.argsort(-against[i + 1, others])[:_ALIASES]
            others = np.delete(others, likeliest[against[i + 1, others[likeliest]] >= same])
            if len(others):
                scores[i] = self._against_cohort(scores[i], np.sort(against[[0, i + 1]][:, others]).mean(0)[::-1])
        return scores

    def _against_cohort(self, score: float, ranked: np.ndarray) -> float:
        """The score in a population whose strangers score as `ranked`, in descending order. Never above the raw one."""
        count = len(ranked)
        rates = np.log10((np.arange(count) + 0.56) / (count + 0.12))  # the usual rate of each rank
        expected = np.interp(-rates, -self._calibration.log_rates, self._calibration.scores)
        top, trust = int(np.clip(count // 8, 1, 16)), count**2 / (count**2 + _PRIOR_PEOPLE**2)
        high, usual = ranked[:top].mean(), expected[:top].mean()
        stretch = (high - ranked[count // 2]) / (usual - expected[count // 2]) if count >= _PRIOR_PEOPLE else 1
        adjusted = usual + (score - high) / max(stretch, 1)
        return score - trust * max(score - adjusted, 0)


def _grown(array: np.ndarray, length: int) -> np.ndarray:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


def _closest(keys: np.ndarray, probe: np.ndarray, count: int) -> np.ndarray:
    """At least `count` of the nearest keys. A sample gives the cut-off, which spares sorting them all."""
    squares = _squared_distances(keys, probe)
    every = max(count // 128, 1)
    rank = count * 5 // 4 // every
    return np.flatnonzero(squares <= np.partition(squares[::every], rank)[rank])


@kernel
def _squared_distances(keys: np.ndarray, probe: np.ndarray) -> np.ndarray:
    squares = np.empty((len(keys),), np.int32)
    for i in range(len(keys)):
        key, total = keys[i], np.int32(0)
        for k in range(len(probe)):
            apart = np.int16(key[k] - probe[k])
            total = np.int32(total + np.int32(apart) * np.int32(apart))
        squares[i] = total
    return squares
