"""Lists the labelled scans of a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """One scan of a data set. `role` is "gallery", "probe", "train" or None."""

    path: Path
    person: str
    role: str | None = None
    conditions: Mapping[str, str] = field(default_factory=dict)


def list_dataset(path: str | Path) -> list[Entry]:
    from sellion.scans.reading import scan_files
    from sellion.scans.tables import read_table, resolve_path

    path = Path(path)
    if (path / "manifest.csv").is_file():
        path /= "manifest.csv"
    if path.is_dir():
        return [Entry(file, file.relative_to(path).parts[0]) for file in scan_files([path])]
    return [
        Entry(
            resolve_path(path, row["path"]),
            row["person"],
            row.get("role") or None,
            {k: v for k, v in row.items() if k not in ("path", "person", "role") and k[-2:] not in ("_x", "_y", "_z")},
        )
        for row in read_table(path)
    ]
