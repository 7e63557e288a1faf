"""Every failure as a status and a JSON body, with no traceback and nothing of the server's own."""

import logging
import re
import traceback
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse

from sellion.errors import GalleryError, NoFaceError, ScanError, SellionError
from sellion.gallery.refusals import (
    BadNameError,
    BusyError,
    ConflictError,
    DamagedError,
    NameTakenError,
    UnknownKeyError,
    UnknownPersonError,
    UnknownScanError,
)
from sellion.live.hints import Hint
from sellion.service.replies import Problem
from sellion.workers import WorkerError

log = logging.getLogger("sellion.service")

_SEE_DOCS = "see /docs for the routes and their fields"
_CLIENTS_FAULTS: dict[type[SellionError], tuple[int, str]] = {
    ScanError: (400, "unreadable"),
    NameTakenError: (409, "name_taken"),
    BadNameError: (400, "bad_name"),
    UnknownPersonError: (404, "unknown_person"),
    UnknownScanError: (404, "unknown_scan"),
    UnknownKeyError: (404, "unknown_key"),
    ConflictError: (409, "conflict"),
}


class Refusal(HTTPException):
    """The service's own refusal of a request."""

    def __init__(self, status: int, reason: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
        self.reason = reason


def busy(what: str = "the service") -> Refusal:
    return Refusal(503, "busy", f"{what} is busy; try again in a second", {"Retry-After": "1"})


def problem_of(error: SellionError, reason: str) -> Problem:
    fields = " and ".join(f'"{option}"' for option in error.options)
    problem = Problem(error=f"{error} (see the field {fields})" if fields else str(error), reason=reason)
    if isinstance(error, NoFaceError):
        problem.hint = (hint := Hint.for_refusal(reason))
        problem.sentence = hint.sentence
    return problem


def reply_to(error: Exception) -> JSONResponse:
    if isinstance(error, BusyError):
        log.error("%s", account(error))
        error = busy("the gallery")
    status, problem = _explain(error)
    return JSONResponse(problem.model_dump(), status, error.headers if isinstance(error, HTTPException) else None)


def _explain(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, Refusal):
        return error.status_code, Problem(error=error.detail, reason=error.reason)
    if isinstance(error, HTTPException):
        return error.status_code, Problem(error=f"{error.detail.rstrip('.')}; {_SEE_DOCS}", reason="bad_request")
    if isinstance(error, ClientDisconnect):
        return 400, Problem(error="the upload was cut short; send it again", reason="bad_request")
    if isinstance(error, NoFaceError):
        return 422, problem_of(error, error.reason)
    for kind, (status, reason) in _CLIENTS_FAULTS.items():
        if isinstance(error, kind):
            return status, problem_of(error, reason)
    log.error("%s", account(error))
    if isinstance(error, DamagedError):
        return 503, Problem(
            error="a stored record is damaged; have `sellion check` run on the gallery", reason="gallery"
        )
    if isinstance(error, GalleryError):
        return 503, Problem(error="the gallery can't be used; see the service's log, then try again", reason="gallery")
    return 500, Problem(error="the service failed; see its log for the cause", reason="internal")


def account(error: Exception) -> str:
    """For the log. An unforeseen error's message may quote a name or a scan, so only its kind and place are told."""
    if isinstance(error, GalleryError):
        return re.sub(r"""(?<!\w)['"].*['"]""", "...", str(error))  # a gallery puts any name in quotes
    if isinstance(error, WorkerError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}; check the temporary folder's permissions and free space"
    stack = "".join(traceback.format_tb(error.__traceback__)) + getattr(error.__cause__, "tb", "")  # then a worker's
    places = " > ".join(map(":".join, re.findall(r'^  File ".*?(\w+\.py)", line (\d+)', stack, re.MULTILINE)[-4:]))
    return f"unexpected {type(error).__name__} at {places}; please report this"
