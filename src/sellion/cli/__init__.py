"""The command line: each command parses, calls the library and formats. Heavy imports wait inside the commands."""

import io
import os
import sys


def main() -> None:
    # Scans are spread over the cores, and their matrices are too small to gain from BLAS's own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(
            stream, io.TextIOWrapper
        ):  # redirected on Windows, it would have a code page that lacks most names
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    from sellion.cli.app import run

    run()
