"""Turns a door's uploads into templates in processes of their own, so that the service's rate grows with the cores."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sellion.batch import cores
from sellion.errors import ScanError
from sellion.methods.template import Template
from sellion.recognizer import Recognizer
from sellion.scans.reading import one_or_several, scans_in
from sellion.scans.scan import Scan
from sellion.service.warming import warm_extraction
from sellion.workers import Workers

_MOST_WORKERS = 4  # the serving process can feed no more
_FRAME_POINTS = 1280 * 960  # a depth frame up to this size is fused and let go, so its points count for a tenth


@dataclass(frozen=True)
class SavedScans:
    """One person's files, which any process can read."""

    paths: list[Path]
    camera: Path | None
    unit: str | None
    mirrored: bool
    label: str
    most_points: int

    @contextmanager
    def subject(self) -> Iterator[Scan | Iterator[Scan]]:
        """The scans are read one at a time, while the work on them goes on."""
        with closing(self._scans()) as scans:
            yield one_or_several(scans)

    def _scans(self) -> Generator[Scan, None, None]:
        points = 0
        for path in self.paths:
            for scan in scans_in(path, self.unit, None if path.suffix == ".raw" else self.camera, self.mirrored):
                points += scan.size // 10 if scan.camera and scan.size <= _FRAME_POINTS else scan.size
                if points > self.most_points:
                    raise ScanError(f"{self.label}: together they are too much for one decision; send fewer scans")
                yield scan


Extractors = Workers[SavedScans, Template]


@contextmanager
def extracting(recognizer: Recognizer) -> Iterator[Extractors]:
    count = min(cores(), _MOST_WORKERS)
    with closing(Workers(partial(_extract, recognizer), count, partial(warm_extraction, recognizer))) as workers:
        workers.await_ready()
        yield workers


def _extract(recognizer: Recognizer, saved: SavedScans) -> Template:
    with saved.subject() as subject:
        return recognizer.extract(subject)
