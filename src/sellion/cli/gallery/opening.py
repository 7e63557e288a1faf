"""The --gallery option, and the gallery that it names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from sellion.cli.output import BAD_INPUT, note
from sellion.gallery.refusals import BadNameError, MissingGalleryError, UnknownPersonError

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


@contextmanager
def opened(
    location: str, recognizer: "Recognizer | None" = None, progress: "Progress | None" = None, *, create: bool = False
) -> Iterator["Gallery"]:
    """The gallery. A mistyped location or name ends the command as bad usage."""
    from sellion.gallery.gallery import Gallery

    try:
        with Gallery(location, recognizer, create=create, progress=progress) as gallery:
            yield gallery
    except (BadNameError, MissingGalleryError, UnknownPersonError) as error:
        note(error)
        raise typer.Exit(BAD_INPUT) from None
