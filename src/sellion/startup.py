"""How a new process starts."""

import atexit
import gc
import threading

NO_LOCAL_IMPORTS = {"PYTHONSAFEPATH": "1"}  # or a new interpreter would run the working folder's random.py
_SECONDS = 1.5


def defer_collection() -> None:
    """Imports make many objects and little garbage. Collecting it, then and at exit, takes a third of a command."""
    resume = threading.Timer(_SECONDS, gc.enable)
    resume.daemon = True
    gc.disable()
    resume.start()
    atexit.register(gc.freeze)
