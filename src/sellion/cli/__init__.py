"""The command line: each command parses, calls the library and formats. Heavy imports wait inside the commands."""

import os


def main() -> None:
    # Scans are spread over the cores, and their matrices are too small to gain from BLAS's own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from sellion.cli.app import run

    run()
