"""Ends a command on Ctrl+C with no traceback, wherever the interrupt lands."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130


@contextmanager
def quietly_interruptible() -> Iterator[None]:
    """The first Ctrl+C raises KeyboardInterrupt, so that the command tidies up. A second ends it at once."""

    def end(*_: object) -> None:
        os._exit(INTERRUPTED)

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, end)
        logging.disable()  # a database pool logs the traceback of whatever interrupts it
        sys.unraisablehook = end  # in a finaliser or a callback from C, the exception would be printed and lost
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        signal.signal(signal.SIGINT, end)
