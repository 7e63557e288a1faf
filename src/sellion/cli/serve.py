"""The `serve` command."""

import logging
import os
import secrets
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from sellion.cli.gallery.opening import DEFAULT_GALLERY, Location, opened
from sellion.cli.groups import Recognition
from sellion.cli.output import FAILED, note
from sellion.errors import import_extra

_LOCK_SECONDS = 10  # a request's wait for the gallery


def serve(
    location: Location = DEFAULT_GALLERY,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    certificate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="Serve HTTPS: a PEM key and certificate."),
    ] = None,
    max_upload: Annotated[int, typer.Option(metavar="MB", min=1, help="The largest request.")] = 64,
    record_decisions: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=1, max=36_500, help="Keep each decision in the audit trail for so many days."),
    ] = None,
    *,
    recognition: Recognition,
) -> None:
    """Serve the HTTP API and the web page.

    Calls need a key from `sellion key add`, or the token in SELLION_TOKEN. If that is unset or empty, one is made
    and printed.

    Example: sellion serve --gallery people.db --port 8000
    """
    for module in ("fastapi", "uvicorn", "python_multipart", "prometheus_client"):
        import_extra(module, "service")
    from sellion.service.extraction import extracting
    from sellion.service.gate import Limits
    from sellion.service.server import listening
    from sellion.service.uploads import keep_in_memory
    from sellion.service.warming import warm

    recognizer = recognition.recognizer()
    given = os.environ.get("SELLION_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(24)
    limits = Limits(max_upload)
    keep_in_memory(2 * limits.requests * limits.upload_mb * 10**6)  # each as it came, and as a file to read
    with opened(location, recognizer, _report, create=True) as gallery:
        gallery.create()
        warm(gallery)
        gallery.store.timeout = _LOCK_SECONDS
        with (
            extracting(recognizer) as extractors,
            listening(gallery, extractors, token, limits, host, port, certificate, record_decisions) as server,
        ):
            logging.basicConfig(format="%(asctime)s %(message)s", force=True)
            logging.getLogger("sellion").setLevel(logging.INFO)
            # uvicorn raises the signal again once it has stopped, which would end us with the gallery still open.
            for stop in (signal.SIGINT, signal.SIGTERM):
                signal.signal(stop, server.handle_exit)
            if not (server.is_local or certificate):
                note("faces and the token will cross the network unencrypted; give --certificate, or use a TLS proxy")
            if not given:
                print(f"Token: {token}")
            print(f"Ready at {server.url} (Ctrl+C stops it)", flush=True)
            server.run()
            _end_within(_LOCK_SECONDS + 2)


def _end_within(seconds: float) -> None:
    """A thread that waits for a database which has stopped answering can't be interrupted, and would never end."""

    def end() -> None:
        note("the gallery does not answer; stopping without it")
        os._exit(FAILED)

    timer = threading.Timer(seconds, end)
    timer.daemon = True
    timer.start()


def _report(label: str, done: int, total: int) -> None:
    """Progress as lines, since it may come at any time among those of the log."""
    if total > 100 and 10 * done // total > 10 * (done - 1) // total:
        note(f"{label}: {done:,} of {total:,}")
