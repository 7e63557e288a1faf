"""The errors for a file that is not what its name or its header says."""

from collections.abc import Iterator
from contextlib import contextmanager

from sellion.errors import ScanError, SellionError


def damaged(cause: str) -> ScanError:
    return ScanError(f"{cause}; the file is damaged or has the wrong suffix, so copy or export it again")


def cut_off(cause: str) -> ScanError:
    return ScanError(f"{cause}; the file is cut off, so copy or export it again")


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Turns whatever a library raises on a bad file into a ScanError. Libraries document no narrower set."""
    try:
        yield
    except SellionError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise damaged(f"it is not a whole, valid {kind} file ({detail})") from error
