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
        super().__init__(person, name)
        self.person, self.name = person, name

    def __str__(self) -> str:
        whose = repr(self.name) if self.name else f"person number {self.person}"
        remedy = ", or delete and enrol them again" if self.name else ""
        return f"a record of {whose} is damaged or was altered; restore the gallery from a backup{remedy}"
