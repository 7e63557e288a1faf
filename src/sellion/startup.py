"""Shortens a new process's start."""

import atexit
import gc
import threading

_SECONDS = 1.5


def defer_collection() -> None:
    """Imports make many objects and little garbage. Collecting it, then and at exit, takes a third of a command."""
    resume = threading.Timer(_SECONDS, gc.enable)
    resume.daemon = True
    gc.disable()
    resume.start()
    atexit.register(gc.freeze)
