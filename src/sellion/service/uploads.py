"""Turns uploaded files into scans, by way of a private folder that lasts only as long as the request."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import UploadFile

from sellion.errors import NoFaceError, ScanError
from sellion.scans.calibration import load_calibration
from sellion.scans.folders import is_scan_file
from sellion.scans.limits import MAX_POINTS
from sellion.scans.reading import KNOWN_SUFFIXES
from sellion.scans.scan import Scan
from sellion.service.extraction import SavedScans
from sellion.service.forms import ReadingForm

_MOST_POINTS = 2 * MAX_POINTS  # in a burst, whose small compressed files may each unpack to the largest scan
# A saved file's name is made of these and a number, never of the client's.
_SUFFIXES = (*KNOWN_SUFFIXES, ".yaml", ".yml", ".xml")
_ANY_SIZE = 640, 576  # of an image: one that every kind of calibration serves


def keep_in_memory(most_bytes: int) -> None:
    """Moves this process's temporary files to /dev/shm, so that no face reaches a disk, if they will fit there."""
    memory = "/dev/shm"
    if "TMPDIR" not in os.environ and os.access(memory, os.W_OK) and shutil.disk_usage(memory).free >= most_bytes:
        tempfile.tempdir = memory


class Upload:
    """The scans in one field of a request."""

    def __init__(self, files: list[UploadFile], reading: ReadingForm) -> None:
        self._files, self._reading = files, reading
        self._labels: dict[str, str] = {}

    @contextmanager
    def saved(self) -> Iterator[SavedScans]:
        """An error from inside comes out with the client's name for the file."""
        with self._private_folder() as folder:
            paths = [self._save(file, folder / f"scan-{index:04}") for index, file in enumerate(self._files)]
            if self._reading.folder:
                paths = [path for path in paths if is_scan_file(path, Path(self._labels[str(path)]))]
                if not paths:
                    raise ScanError("none of these files is a scan; give a mesh, a point cloud or depth images")
            label = self._labels[str(paths[0])] + (f" and {len(paths) - 1} more" if paths[1:] else "")
            camera = self._camera(folder)
            for path in paths:
                if path.suffix == ".raw":
                    self._describe_raw(path, camera)
            try:
                yield SavedScans(paths, camera, self._reading.unit, self._reading.mirrored, label, _MOST_POINTS)
            except NoFaceError as error:
                raise error.about(label) from None

    @contextmanager
    def subject(self) -> Iterator[Scan | Iterator[Scan]]:
        with self.saved() as saved, saved.subject() as subject:
            yield subject

    def check_camera(self) -> None:
        with self._private_folder() as folder:
            load_calibration(self._camera(folder) or "", _ANY_SIZE)

    @contextmanager
    def _private_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="sellion-") as private:
            # A calibration is looked for in a scan's folder and the one above, so both must be ours.
            folder = Path(private, "uploads")
            folder.mkdir()
            try:
                yield folder
            except ScanError as error:
                raise ScanError(self._with_clients_names(str(error))).mended_by(*error.options) from None

    def _camera(self, folder: Path) -> Path | None:
        return None if self._reading.camera is None else self._save(self._reading.camera, folder / "camera")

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
            raise ScanError(f"{path}: a .raw file has no size of its own; add its _metadata.csv").mended_by("camera")
        beside = shutil.copyfile(camera, path.with_name(f"{path.stem}_metadata.csv"))
        self._labels[beside.name] = self._labels[str(camera)]

    def _with_clients_names(self, message: str) -> str:
        """The private folder is no business of the client's."""
        for path, label in self._labels.items():
            message = message.replace(path, label)
        return message


def _label(upload: UploadFile) -> str:
    return (upload.filename or "the unnamed file")[-200:]
