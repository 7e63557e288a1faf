"""The curves of an evaluation, as figures to publish."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

from sellion.evaluation.intervals import FEWEST_ERRORS
from sellion.evaluation.metrics import Curve
from sellion.evaluation.results import ALL_PAIRS, GALLERY, Evaluation, Verification, percent

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,  # a method's name may hold a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "sellion",
}
_FLAWLESS = "no errors at any rate shown"
_DECADES = 10.0 ** np.arange(-8, 1)
_DET_TICKS = np.array([1e-7, 1e-5, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])


@dataclass(frozen=True)
class Plot:
    title: str
    svg: bytes


def write_plots(folder: Path, evaluation: Evaluation) -> list[Plot]:
    """Saves each plot as PDF, and returns it for the report."""
    folder.mkdir(exist_ok=True)
    plots = []
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        for stem, title, figure in _Painter(evaluation).figures():
            figure.savefig(folder / f"{stem}.pdf", metadata={"Title": title, "CreationDate": None})
            figure.set_layout_engine("none")  # it is laid out by now
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            plots.append(Plot(title, svg.getvalue()))
    return plots


class _Painter:
    def __init__(self, evaluation: Evaluation) -> None:
        self.methods = evaluation.methods
        self.styles: dict[str, dict[str, Any]] = {
            name: {"color": _COLOURS[i % len(_COLOURS)], "linestyle": ("-", "--", ":")[i // len(_COLOURS) % 3]}
            for i, name in enumerate(self.methods)
        }

    def figures(self) -> Iterator[tuple[str, str, Figure]]:
        if pairs := self._measured(ALL_PAIRS):
            yield "roc", f"ROC, {ALL_PAIRS}", self._roc(pairs)
            curves = {name: (each.curve, each.impostor) for name, each in pairs.items()}
            yield "det", f"DET, {ALL_PAIRS}", self._det(curves, "False match rate", "False non-match rate")
        if searches := {name: each.identification for name, each in self.methods.items() if each.identification}:
            yield "cmc", "CMC", self._cmc({name: each.cmc for name, each in searches.items()})
            curves = {name: (each.open_set, each.stranger_searches) for name, each in searches.items()}
            if any(each.stranger_searches > FEWEST_ERRORS for each in searches.values()):
                yield "open-set", "DET, open set", self._det(curves, "FPIR", "FNIR at rank 1")
        masks = [name for name in next(iter(self.methods.values())).verification if name not in (ALL_PAIRS, GALLERY)]
        for number, protocol in enumerate(masks, 1):
            if masked := self._measured(protocol):
                yield f"roc-mask-{number}", f"ROC, {protocol}", self._roc(masked)
        for number, (name, each) in enumerate(pairs.items(), 1):
            yield f"scores-{number}", f"Scores of {name}, {ALL_PAIRS}", _distributions(name, each)

    def _measured(self, protocol: str) -> dict[str, Verification]:
        return {name: found for name, each in self.methods.items() if (found := each.verification[protocol])}

    def _roc(self, results: Mapping[str, Verification]) -> Figure:
        figure, axes = _canvas("False match rate", "Verification rate")
        for name, each in results.items():
            fmr, fnmr = _shown(each.curve, each.impostor)
            axes.plot(fmr, 1 - fnmr, **self.styles[name])
        axes.set_xscale("log")
        axes.set_xticks(_DECADES, map(percent, _DECADES))
        axes.set_xlim(min(_floor(each.impostor) for each in results.values()), 1)
        labels = [
            name if _worst(each.curve, each.impostor) else f"{name}: {_FLAWLESS}" for name, each in results.items()
        ]
        return _finished(figure, axes, labels, "lower right")

    def _det(self, curves: Mapping[str, tuple[Curve, int]], across: str, up: str) -> Figure:
        figure, axes = _canvas(across, up)
        floor = min(_floor(count) for _, count in curves.values())
        lowest = min(0.01, *(_floor(curve.genuine) for curve, _ in curves.values()))
        highest, labels = 0.55, []
        for name, (curve, count) in curves.items():
            fmr, fnmr = _shown(curve, count)
            axes.plot(fmr.clip(1e-9, 1 - 1e-9), fnmr.clip(lowest / 2, 1 - 1e-9), **self.styles[name])
            highest = max(highest, min(fnmr.max(initial=0), 0.99))
            worst = _worst(curve, count)  # the curve may lie below the axes
            remark = f"at most {percent(worst)} missed" if worst else _FLAWLESS
            labels.append(name if worst > lowest else f"{name}: {remark}")
        axes.set_xscale("function", functions=(ndtri, ndtr))
        axes.set_yscale("function", functions=(ndtri, ndtr))
        axes.set_xticks(_DET_TICKS, map(percent, _DET_TICKS))
        axes.set_yticks(_DET_TICKS, map(percent, _DET_TICKS))
        axes.set(xlim=(floor, 0.8), ylim=(lowest, highest))
        return _finished(figure, axes, labels, "best")

    def _cmc(self, curves: Mapping[str, np.ndarray]) -> Figure:
        figure, axes = _canvas("Rank", "Identification rate")
        for name, rates in curves.items():
            axes.step(np.arange(1, len(rates) + 1), rates, where="post", **self.styles[name])
        axes.set_xscale("log")
        ticks = [step * 10**power for power in range(6) for step in (1, 3)]
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_xlim(1, max(map(len, curves.values())))
        labels = [f"{name}: every probe at rank 1" if rates[0] == 1 else name for name, rates in curves.items()]
        return _finished(figure, axes, labels, "lower right")


def _distributions(name: str, result: Verification) -> Figure:
    figure, axes = _canvas(f"Score of {name}", "Share of completed comparisons")
    curve = result.curve
    thresholds = curve.thresholds[1:-1]
    tails = [counts[1:-1] / max(counts[0], 1) for counts in (curve.false_matches, curve.true_matches)]
    inside = thresholds[(np.minimum(*tails) < 0.9995) & (np.maximum(*tails) > 0.0005)]
    low, high = (inside[0], inside[-1]) if len(inside) > 1 else (thresholds[0] - 1, thresholds[-1] + 1)
    edges = np.linspace(low - (high - low) / 50, high + (high - low) / 50, 61)
    labels = ["Different people", "Same person"]
    for tail, colour in zip(tails, (_COLOURS[1], _COLOURS[0]), strict=True):
        axes.stairs(-np.diff(np.interp(edges, thresholds, tail)), edges, fill=True, alpha=0.6, color=colour)
    if result.at_default:
        axes.axvline(result.at_default.threshold, color="black", linewidth=0.8)
        labels.append("Default threshold")
    axes.locator_params(nbins=6)
    axes.set_ylim(top=1.3 * axes.get_ylim()[1])
    return _finished(figure, axes, labels, "upper left")


def _floor(comparisons: int) -> float:
    return min(FEWEST_ERRORS / max(comparisons, 1), 0.5)


def _shown(curve: Curve, comparisons: int) -> tuple[np.ndarray, np.ndarray]:
    """The part of a curve that the data can show."""
    kept = slice(np.count_nonzero(curve.fmr >= _floor(comparisons)) + 1)
    return np.maximum(curve.fmr[kept], _floor(comparisons)), curve.fnmr[kept]


def _worst(curve: Curve, comparisons: int) -> float:
    """The highest FNMR that a threshold need give, at any FMR that the data can show."""
    return 1 - curve.verification_rate(_floor(comparisons))


def _canvas(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((4.6, 3.5))
    return figure, figure.add_axes((0.18, 0.14, 0.77, 0.82), xlabel=across, ylabel=up, axisbelow=True)


def _finished(figure: Figure, axes: Axes, labels: list[str], corner: str) -> Figure:
    if axes.get_yscale() == "linear":
        axes.yaxis.set_major_formatter(lambda rate, _: f"{100 * rate:.4g}%")
        axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1 + np.ptp(axes.get_ylim()) / 50))
    axes.minorticks_off()
    axes.legend([*axes.patches, *axes.lines], labels, loc=corner)  # type: ignore[call-overload]
    return figure
