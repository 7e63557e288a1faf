from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from sellion import evaluate
from sellion.scans.tables import write_table


@dataclass
class Study:
    """A manifest and scores for it. Its scans don't exist, since a score file needs none."""

    folder: Path
    people: np.ndarray
    paths: list[str]
    scores: np.ndarray

    def run(self, file=None, out=None, **options):
        if file is None:
            np.savetxt(file := self.folder / "mine.csv", self.scores, delimiter=",")
        self.evaluation = evaluate(self.folder, out, [], scores={"mine": file}, **options)
        return self.evaluation.methods["mine"]


@pytest.fixture
def study(tmp_path):
    def make(people, scores=None, paths=None, **columns):
        people = np.array(people).astype(str)
        paths = paths or [f"{person}/{(people[:i] == person).sum()}.png" for i, person in enumerate(people)]
        if scores is None:
            noise = np.random.default_rng(len(people)).normal(size=(len(people),) * 2)
            scores = ((noise + noise.T) + 3 * (people[:, None] == people)).astype(np.float32)
        rows = zip(paths, people, *columns.values(), strict=True)
        write_table(tmp_path / "manifest.csv", ["path", "person", *columns], rows)
        return Study(tmp_path, people, paths, np.array(scores, float))

    return make
