"""A researcher's own vectors, from a function or a file: a row for each scan, with NaN where the method failed."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from sellion.batch import Progress, attempt, run_all
from sellion.errors import DatasetError, NoFaceError, SellionError
from sellion.evaluation.contenders import Embed
from sellion.evaluation.listing import Listing
from sellion.evaluation.scorefiles import read_arrays, read_numbers
from sellion.recognizer import Recognizer
from sellion.registration.face import Face
from sellion.scans.reading import Reader
from sellion.scans.scan import Scan
from sellion.scans.tables import read_table

Vector = np.ndarray | SellionError


def embed_all(
    functions: Mapping[str, Embed], recognizer: Recognizer, reader: Reader, listing: Listing, progress: Progress | None
) -> dict[str, list[Vector]]:
    """Faces are found on all cores. The functions run in the caller's thread alone, as a network on a GPU needs."""
    vectors: dict[str, list[Vector]] = {name: [] for name in functions}
    found = run_all(partial(attempt, partial(_faces, recognizer, reader)), listing.files, "Embedding", progress)
    for scan, faces in zip(listing.names, found, strict=True):
        for name, embed in functions.items():
            try:
                vector = faces if isinstance(faces, SellionError) else _mean_vector(embed, faces)
            except Exception as error:
                error.add_note(f"while {name} was embedding {scan}")
                raise
            vectors[name].append(vector)
    return vectors


def _faces(recognizer: Recognizer, reader: Reader, files: tuple[Path, ...]) -> list[Face]:
    """One, unless a burst holds meshes or clouds, which are not fused."""
    subject = reader.together(files)
    if isinstance(subject, Scan):
        return [recognizer.register(subject)]
    return [part.face for part in recognizer.parts(subject)[0] if part.face]


def _mean_vector(embed: Embed, faces: list[Face]) -> Vector:
    try:
        given = [vector for vector in map(embed, faces) if vector is not None]
    except NoFaceError as error:
        return error.with_traceback(None)
    return np.mean([np.asarray(vector, np.float32).ravel() for vector in given], 0) if given else np.zeros(0)


def read_embeddings(source: Path | np.ndarray, listing: Listing) -> list[Vector]:
    """An array in the order of scans.csv; an .npz of such an array and its `paths`; or a table with a `path` column."""
    if isinstance(source, np.ndarray):
        return _in_order("the array", source, listing)
    if source.suffix.lower() not in (".npy", ".npz"):
        rows = read_table(source, required=())
        if not rows or "path" not in rows[0]:
            raise DatasetError(f"{source}: it has no column named path; name the scans' column so, or save an .npy")
        columns = [
            name for name in rows[0] if name not in ("path", "number", "person", "role", "split", "", *listing.groups)
        ]
        matrix = np.array([read_numbers(source, [row[name] for name in columns]) for row in rows])
        return _by_path(source, [row["path"] for row in rows], matrix, listing)
    arrays = read_arrays(source)
    paths = next((arrays.pop(name) for name in ("paths", "path") if name in arrays), None)
    if len(arrays) != 1:
        raise DatasetError(f"{source}: it has {len(arrays)} arrays; keep the embeddings, and any `paths` of their rows")
    [matrix] = arrays.values()
    return _in_order(source, matrix, listing) if paths is None else _by_path(source, paths.astype(str), matrix, listing)


def _in_order(source: object, matrix: np.ndarray, listing: Listing) -> list[Vector]:
    """There may be a row for each file, rather than for each burst."""
    if matrix.ndim < 2 or len(matrix) not in (len(listing), len(listing.singles)) or matrix.dtype.kind not in "biuf":
        raise DatasetError(
            f"{source}: it is {matrix.dtype} of shape {matrix.shape}; give {len(listing)} rows of numbers, in the order"
            " of scans.csv"
        )
    rows = matrix.reshape(len(matrix), -1).astype(np.float32)
    return list(rows) if len(rows) == len(listing) else [_mean_row(rows[files]) for files in listing.members]


def _by_path(source: Path, paths: "np.ndarray | list[str]", matrix: np.ndarray, listing: Listing) -> list[Vector]:
    """Rows for scans that are not under test, such as the training scans, are passed over."""
    if len(paths) != len(matrix):
        raise DatasetError(f"{source}: it has {len(paths)} paths for {len(matrix)} rows; give one for each")
    files, rows = listing.singles, dict[int, int]()
    for row, path in enumerate(paths):
        if (file := files.find(str(path), source)) is not None and rows.setdefault(file, row) != row:
            raise DatasetError(f"{source}: {files.names[file]} has two rows; keep one")
    firsts = [first for first, *_ in listing.members]
    wanted = firsts if rows.keys() <= set(firsts) else range(len(files))
    if lacking := [files.names[file] for file in wanted if file not in rows]:
        raise DatasetError(
            f"{source}: it lacks {len(lacking)} scans, such as {lacking[0]}; give each a row, nan for a failure"
        )
    return _in_order(source, matrix[[rows[file] for file in wanted]], listing)


def _mean_row(rows: np.ndarray) -> np.ndarray:
    usable = np.isfinite(rows).all(1)
    return rows[usable].mean(0) if usable.any() else rows[0]
