"""The command line: each command parses, calls the library and formats. Heavy imports wait inside the commands."""

import io
import logging
import os
import sys

from sellion.cli.interruption import quietly_interruptible
from sellion.startup import NO_LOCAL_IMPORTS, defer_collection


def main() -> None:
    defer_collection()
    os.environ.update(NO_LOCAL_IMPORTS)
    # Scans are spread over the cores, and their matrices are too small to gain from BLAS's own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        # Redirected on Windows, it would have a code page that lacks most names.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logging.basicConfig(format="sellion: %(message)s")
    logging.getLogger("distributed").propagate = False  # its failures reach us as errors; its log has tracebacks
    logging.getLogger("distributed").addHandler(logging.NullHandler())
    with quietly_interruptible():
        from sellion.cli.app import run

        run()
