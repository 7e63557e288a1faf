"""The errors that Sellion raises. Each message says what was wrong and what to do next."""

from importlib import import_module
from types import ModuleType
from typing import Self


class SellionError(Exception):
    """The base of every error below. `options` names those that may mend it, for each interface to spell its way."""

    options: tuple[str, ...] = ()

    def mended_by(self, *options: str) -> Self:
        self.options = options
        return self

    def about(self, source: object) -> Self:
        """The same error, with a file's name or the like before its message."""
        self.args = (f"{source}: {self}",)
        return self


class ScanError(SellionError):
    """A scan or its calibration can't be read."""


class DatasetError(SellionError):
    """A data set, or a table that goes with it, can't be read or lacks what the job needs."""


class NoFaceError(SellionError):
    """The scan holds no usable face. `reason` is a stable code, such as `no_face`, `too_far` or `turned`."""

    def __init__(self, message: str, reason: str = "no_face") -> None:
        super().__init__(message)
        self.reason = reason


class GalleryError(SellionError):
    """A gallery can't be opened, or refuses a change."""


class ModelError(SellionError):
    """A model or template can't be read, or two that don't belong together were combined."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports a module that one of the package's extras installs, or says how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise SellionError(
            f"this needs the '{extra}' extra; install Sellion again with it: pip install '.[{extra}]' in its source"
            f" folder, or pip install 'sellion[{extra}] @ git+URL'"
        ) from error
