"""The kinds of GalleryError that a caller may want to tell apart."""

from sellion.errors import GalleryError


class MissingGalleryError(GalleryError):
    """There is no gallery at the location."""


class UnknownPersonError(GalleryError):
    """Nobody is enrolled under the name."""


class BadNameError(GalleryError):
    """The name is empty, too long or holds control characters."""


class ConflictError(GalleryError):
    """An enrolment was refused: the face is not that person's, or is someone else's."""


class DamagedError(GalleryError):
    """A stored record is not what was written."""

    def __init__(self, person: int, name: str | None = None) -> None:
        whose, remedy = (repr(name), ", or delete and enrol them again") if name else (f"person number {person}", "")
        super().__init__(f"a record of {whose} is damaged or was altered; restore the gallery from a backup{remedy}")
        self.person = person
