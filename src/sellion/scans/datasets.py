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
