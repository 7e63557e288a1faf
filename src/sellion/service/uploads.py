"""Turns uploaded files into scans, by way of a private folder that lasts only while they are read."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import UploadFile

from sellion.errors import NoFaceError, ScanError
from sellion.scans.limits import MAX_POINTS
from sellion.scans.reading import SUFFIXES, read
from sellion.scans.scan import Scan
from sellion.service.forms import ReadingForm

_MOST_POINTS = 2 * MAX_POINTS  # in a burst, whose small compressed files may each unpack to the largest scan
_SUFFIXES = (*SUFFIXES, ".yaml", ".yml")  # a saved file's name is made of these and a number, never of the client's


def keep_in_memory(most_bytes: int) -> None:
    """Moves this process's temporary files to /dev/shm, so that no face reaches a disk, if they will fit there."""
    memory = "/dev/shm"
    if "TMPDIR" not in os.environ and os.access(memory, os.W_OK) and shutil.disk_usage(memory).free >= most_bytes:
        tempfile.tempdir = memory


class Burst:
    """The scans in one field of a request."""

    def __init__(self, files: list[UploadFile], reading: ReadingForm) -> None:
        self.scans: list[Scan] = []
        self._label = _label(files[0]) + (f" and {len(files) - 1} more" if files[1:] else "")
        self._labels: dict[str, str] = {}
        with tempfile.TemporaryDirectory(prefix="sellion-") as private:
            # `read` looks for a calibration in a scan's folder and the one above, so both must be ours.
            folder = Path(private, "uploads")
            folder.mkdir()
            try:
                self._read(folder, files, reading)
            except ScanError as error:
                raise ScanError(self._in_clients_terms(str(error))) from None

    @contextmanager
    def subject(self) -> Iterator[Scan | list[Scan]]:
        """The scans as one person. A NoFaceError from inside comes out with the name of their file."""
        try:
            yield self.scans if self.scans[1:] else self.scans[0]
        except NoFaceError as error:
            raise NoFaceError(f"{self._label}: {error}", error.reason) from None

    def _read(self, folder: Path, files: list[UploadFile], reading: ReadingForm) -> None:
        camera = None if reading.camera is None else self._save(reading.camera, folder / "camera")
        points = 0
        for index, file in enumerate(files):
            path = self._save(file, folder / f"scan-{index:04}")
            if is_raw := path.suffix == ".raw":
                self._describe_raw(path, camera)
            self.scans.append(
                read(path, unit=reading.unit, camera=None if is_raw else camera, mirrored=reading.mirrored)
            )
            points += self.scans[-1].points.size // 3
            if points > _MOST_POINTS:
                raise ScanError(f"{self._label}: together they hold over {_MOST_POINTS:,} points; send fewer scans")

    def _save(self, upload: UploadFile | str, stem: Path) -> Path:
        """Text becomes a file's content too, so that `read` never takes it for a path."""
        if isinstance(upload, str):
            stem.write_bytes(upload.encode())
            self._labels[str(stem)] = "text"
            return stem
        name = (upload.filename or "").lower()
        path = stem.with_name(stem.name + next(filter(name.endswith, _SUFFIXES), ""))
        upload.file.seek(0)  # both sides of a comparison may read one calibration
        with path.open("xb") as file:
            shutil.copyfileobj(upload.file, file, 2**20)
        self._labels[str(path)] = _label(upload)
        return path

    def _describe_raw(self, path: Path, camera: Path | None) -> None:
        """A RealSense .raw file has its size and calibration in a CSV, which `read` expects beside it."""
        if camera is None or camera.suffix != ".csv":
            raise ScanError(f"{path}: a .raw file has no size of its own; add its _metadata.csv as --camera")
        beside = shutil.copyfile(camera, path.with_name(f"{path.stem}_metadata.csv"))
        self._labels[beside.name] = self._labels[str(camera)]

    def _in_clients_terms(self, message: str) -> str:
        message = re.sub("give --camera FILE.*its folder", "add its file, or fx,fy,cx,cy, as --camera", message)
        return re.sub("|".join(map(re.escape, self._labels)), lambda path: self._labels[path[0]], message)


def _label(upload: UploadFile) -> str:
    return (upload.filename or "the unnamed file")[-200:]
