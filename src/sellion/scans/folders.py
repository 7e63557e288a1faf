"""Tells scans from the textures, landmarks and litter that lie beside them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sellion.errors import ScanError
from sellion.scans.databases import TEXAS_NAME

BAGS = (".bag", ".db3", ".mcap")
_ALWAYS = (
    ".ply",
    ".obj",
    ".stl",
    ".off",
    ".gltf",
    ".glb",
    ".pcd",
    ".wrl",
    ".vrml",
    ".abs",
    ".abs.gz",
    ".bnt",
    ".r3d",
    ".vtk",
    ".vtp",
    ".usdz",
    ".3mf",
    ".dae",
    ".e57",
)
_LANDMARKS = re.compile(r"(?<![a-z])(landmarks?|ldmks?|lmks?|fiducials?|keypoints)(?![a-z])")
_OTHER_STREAM = re.compile(r"(?<![a-z])(infrared|ir|colou?r|rgb|dpmap|confidence|texture|normals?_?map)(?![a-z])")
_LITTER_FOLDERS = ("__macosx", "@eadir", "$recycle.bin")
_FEWEST_POINTS = 500


def is_scan_file(path: str | os.PathLike[str], called: Path | None = None) -> bool:
    """Whether a file found in a folder is meant as a scan, judged by its name and its first bytes.

    A damaged scan counts, so that reading it reports the damage. `called` is the name of which it is a copy.
    """
    path = Path(path)
    name = (called or path).name.lower()
    if name.startswith((".", "~$")) or _LANDMARKS.search(name):
        return False
    if name.endswith(_ALWAYS + BAGS):
        return path.is_file()
    if path.is_dir():
        return is_bag_folder(path)
    suffix = path.suffix.lower()
    if suffix in (".png", ".tif", ".tiff", ".exr", ".raw", ".npy", ".pgm") and _is_other_stream(called or path):
        return False
    try:
        return path.is_file() and _holds_scan(path, suffix)
    except OSError:
        return True


def is_bag_folder(path: Path) -> bool:
    """ROS 2 keeps one recording in a folder."""
    return (path / "metadata.yaml").is_file() and any(set(file.suffixes) & set(BAGS) for file in path.iterdir())


def scan_files(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The paths as given, with each folder replaced by the scan files anywhere below it, in natural order."""
    found: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        found += sorted(filter(is_scan_file, _walk(path)), key=natural_key) if path.is_dir() else [path]
    return found


def natural_key(path: str | os.PathLike[str]) -> tuple[list[list[str | int]], str]:
    """Sorts 9.png before 10.png, whatever the letter case."""
    parts = (re.split(r"([0-9]+)", part.casefold()) for part in Path(path).parts)
    return [[int(word) if index % 2 else word for index, word in enumerate(words)] for words in parts], str(path)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, except those that lead back up."""
    if is_bag_folder(folder):
        yield folder
        return
    real = folder.resolve()
    if any(each.is_relative_to(real) for each in above):
        return
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise ScanError(f"{folder}: {error.strerror}; check the folder's permissions") from error
    for entry in entries:
        if not entry.is_dir():
            yield folder / entry.name
        elif not entry.name.startswith(".") and entry.name.lower() not in _LITTER_FOLDERS:
            yield from _walk(folder / entry.name, (*above, real))


def _is_other_stream(path: Path) -> bool:
    """Whether the file's name, or failing that its folder's, says infrared or colour and not depth."""
    for name in (path.stem.lower(), path.parent.name.lower()):
        if "depth" in name or "range" in name:
            return False
        if _OTHER_STREAM.search(name):
            return True
    return False


def _holds_scan(path: Path, suffix: str) -> bool:
    if suffix == ".png":
        with path.open("rb") as file:
            head = file.read(26)
        is_cut_off, is_16_bit_grey = len(head) < 26, head[12:16] == b"IHDR" and head[24:] == b"\x10\0"
        return is_cut_off or is_16_bit_grey or bool(TEXAS_NAME.fullmatch(path.stem))
    if suffix == ".pgm":
        with path.open("rb") as file:
            words = re.sub(rb"#.*", b"", file.read(1024)).split()
        return len(words) < 4 or not words[3].isdigit() or int(words[3]) > 255
    if suffix in (".heic", ".heif"):
        return b"depthData:Accuracy" in path.read_bytes()
    if suffix in (".tif", ".tiff"):
        from PIL import Image

        try:
            with Image.open(path, formats=["TIFF"]) as image:  # OSError for the float types that Pillow lacks
                return image.mode.startswith(("I", "F"))
        except (Image.DecompressionBombError, ValueError):
            return False
    if suffix in (".csv", ".tsv", ".xyz", ".asc"):
        from sellion.scans.formats.points import HEAD_BYTES, find_layout

        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        is_long = len(head) == HEAD_BYTES or len(head.splitlines()) >= _FEWEST_POINTS
        is_manifest = b"person" in head[:1024].lower()
        return is_long and not is_manifest and (suffix == ".xyz" or find_layout(head) is not None)
    if suffix in (".npy", ".npz", ".mat"):
        return path.stat().st_size >= 12 * _FEWEST_POINTS
    return suffix in (".exr", ".raw")
