"""Recognise people from the 3D shape of their face."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sellion.errors import DatasetError as DatasetError
    from sellion.errors import GalleryError as GalleryError
    from sellion.errors import ModelError as ModelError
    from sellion.errors import NoFaceError as NoFaceError
    from sellion.errors import ScanError as ScanError
    from sellion.errors import SellionError as SellionError
    from sellion.evaluation.run import evaluate as evaluate
    from sellion.gallery.gallery import Gallery as Gallery
    from sellion.live.hints import Hint as Hint
    from sellion.live.tracker import Sighting as Sighting
    from sellion.live.tracker import Tracker as Tracker
    from sellion.methods.template import Template as Template
    from sellion.recognizer import Recognizer as Recognizer
    from sellion.registration.face import Face as Face
    from sellion.results import Comparison as Comparison
    from sellion.results import Identification as Identification
    from sellion.scans.camera import Camera as Camera
    from sellion.scans.reading import read as read
    from sellion.scans.recordings import frames as frames
    from sellion.scans.scan import Scan as Scan
    from sellion.training.train import train as train

__version__ = "0.2.0.dev0"

# Names load on first use, so that `sellion --help` pays for neither numpy nor numba.
_HOMES = {
    "Camera": "scans.camera",
    "Comparison": "results",
    "DatasetError": "errors",
    "Face": "registration.face",
    "Gallery": "gallery.gallery",
    "GalleryError": "errors",
    "Hint": "live.hints",
    "Identification": "results",
    "ModelError": "errors",
    "NoFaceError": "errors",
    "Recognizer": "recognizer",
    "Scan": "scans.scan",
    "ScanError": "errors",
    "SellionError": "errors",
    "Sighting": "live.tracker",
    "Template": "methods.template",
    "Tracker": "live.tracker",
    "evaluate": "evaluation.run",
    "frames": "scans.recordings",
    "read": "scans.reading",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sellion' has no attribute {name!r}")
    return getattr(import_module(f"sellion.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
