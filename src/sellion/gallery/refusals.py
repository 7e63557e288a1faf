"""The kinds of GalleryError that a caller may want to tell apart."""

from sellion.errors import GalleryError


class MissingGalleryError(GalleryError):
    """There is no gallery at the location."""


class UnknownPersonError(GalleryError):
    """Nobody is enrolled under the name."""


class UnknownScanError(GalleryError):
    """The person has no scan with that id."""


class UnknownKeyError(GalleryError):
    """No key has the name."""


class BadNameError(GalleryError):
    """The name is empty, too long or holds control characters."""


class NameTakenError(BadNameError):
    """A new name is in use, or looks just like one that is."""


class BusyError(GalleryError):
    """Other work held a lock for too long. Nothing was changed."""


class ConflictError(GalleryError):
    """An enrolment was refused: the face is not that person's, or is someone else's."""


class DamagedError(GalleryError):
    """A stored record is not what was written."""

    def __str__(self) -> str:
        return f"{self.args[0]}; run `sellion check`, or restore the gallery from a backup"
