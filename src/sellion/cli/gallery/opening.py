"""The --gallery option, and the gallery that it names."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sellion.batch import Progress
    from sellion.gallery.gallery import Gallery
    from sellion.recognizer import Recognizer

DEFAULT_GALLERY = "people.db"
Location = Annotated[
    str,
    typer.Option(
        "--gallery",
        envvar="SELLION_GALLERY",
        metavar="PATH|URL",
        help="An SQLite file or a postgresql:// URL. It is encrypted with SELLION_KEY, if that is set.",
    ),
]


def opened(
    location: str, recognizer: "Recognizer | None" = None, progress: "Progress | None" = None, *, create: bool = False
) -> "Gallery":
    from sellion.gallery.gallery import Gallery

    return Gallery(location, recognizer, create=create, progress=progress)
