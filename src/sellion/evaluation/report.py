"""The HTML report: one file that loads nothing from elsewhere."""

from collections import Counter
from functools import partial
from pathlib import Path

from sellion.batch import attempt, run_all
from sellion.errors import SellionError
from sellion.evaluation import results
from sellion.evaluation.intervals import RESAMPLES
from sellion.evaluation.listing import Listing
from sellion.evaluation.plots import Plot
from sellion.evaluation.results import Evaluation
from sellion.model.model import Model
from sellion.pictures import face_picture, png_bytes, scan_picture
from sellion.registration.register import register
from sellion.reporting import write_html
from sellion.scans.reading import Reader, each_scan

_FAILURES_SHOWN = 12  # for each method
_PICTURE_WIDTH = 150


def write_report(
    path: Path, evaluation: Evaluation, plots: list[Plot], listing: Listing, model: Model, reader: Reader
) -> None:
    shown: dict[str, None] = {}
    for each in evaluation.methods.values():
        pairs = each.worst_genuine + each.worst_impostor
        shown |= dict.fromkeys(name for pair in pairs for name in (pair.probe, pair.reference))
        shown |= dict.fromkeys(failure.scan for failure in each.failures[:_FAILURES_SHOWN])
    entries = dict(zip(listing.names, listing.entries, strict=True))
    pictures = run_all(partial(_picture, model, reader), [entries[name].path for name in shown])
    write_html(
        path,
        __package__,
        {"percent": results.percent, "points": results.points},
        evaluation=evaluation,
        plots=plots,
        entries=entries,
        pictures=dict(zip(shown, pictures, strict=True)),
        reasons={name: Counter(f.reason for f in each.failures) for name, each in evaluation.methods.items()},
        failures_shown=_FAILURES_SHOWN,
        resamples=RESAMPLES,
        constants=results,
        fmrs=sorted({*results.FMRS, evaluation.settings["fmr"]}, reverse=True),
    )


def _picture(model: Model, reader: Reader, path: Path) -> bytes | None:
    """The face, or else whatever the scan holds, or None if it can't be read. Of a recording, the first frame."""
    scan = attempt(lambda path: next(each_scan(reader(path))), path)
    if isinstance(scan, SellionError):
        return None
    face = attempt(partial(register, model), scan)
    if isinstance(face, SellionError):
        return png_bytes(scan_picture(scan, _PICTURE_WIDTH))
    return png_bytes(face_picture(face, _PICTURE_WIDTH))
