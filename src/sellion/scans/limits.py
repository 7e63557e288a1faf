"""The largest input that is read. Each limit is checked before the memory for it is taken."""

from sellion.errors import ScanError

MAX_FILE_BYTES = 2 * 2**30
MAX_UNPACKED_BYTES = 512 * 2**20
MAX_POINTS = 20_000_000
MAX_TRIANGLES = 2 * MAX_POINTS
MAX_LINES = 100_000_000
MAX_CALIBRATION_BYTES = 32 * 2**20

_REMEDY = "crop the scan to the head, or thin it out"


def check_count(count: int, limit: int = MAX_POINTS, of: str = "points") -> None:
    if count > limit:
        raise ScanError(f"{count:,} {of} are over the limit of {limit:,}; {_REMEDY}")


def check_file_size(size: int) -> None:
    if size == 0:
        raise ScanError("the file is empty; copy or export it again")
    if size > MAX_FILE_BYTES:
        raise ScanError(f"the file is over the limit of {MAX_FILE_BYTES >> 30} GiB; {_REMEDY}")


def check_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ScanError(f"the file unpacks to over the limit of {MAX_UNPACKED_BYTES >> 20} MiB; {_REMEDY}")
