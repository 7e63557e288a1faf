"""A data set with its faces found once, and the tables and figures that experiments add to a report."""

import numpy as np
from matplotlib.figure import Figure

import sellion
from sellion.batch import attempt, run_all
from sellion.evaluation.listing import first_neutral, is_neutral
from sellion.evaluation.metrics import ranks, roc
from sellion.geometry.rigid import apply
from sellion.model.parts import LANDMARKS
from sellion.morphometry.landmark_tables import read_landmarks
from sellion.scans.datasets import list_dataset


class Study:
    """Scans whose role is "train" only teach; all others are tested. Without such scans, the gallery teaches."""

    def __init__(self, dataset, out, landmarks=None):
        self.out, self.recognizer = out, sellion.Recognizer()
        entries = list_dataset(dataset)
        self.entries = sorted(entries, key=lambda entry: entry.role == "train")
        self.tested = np.flatnonzero([entry.role != "train" for entry in self.entries])
        self.people = np.unique([entry.person for entry in self.entries], return_inverse=True)[1]
        self.neutral = np.array([is_neutral(entry) or not entry.conditions for entry in self.entries])
        self.gallery = np.array(first_neutral(self.entries[: len(self.tested)]))
        self.probes = np.setdiff1d(
            self.tested[np.isin(self.people[self.tested], self.people[self.gallery])], self.gallery
        )
        self.training = np.arange(len(self.tested), len(entries)) if len(self.tested) < len(entries) else self.gallery

        paths = [entry.path for entry in self.entries]
        self._given = read_landmarks(landmarks, paths) if landmarks else {}
        self.faces = self.each(self._find, paths)
        out.mkdir(parents=True, exist_ok=True)
        (out / "results.md").write_text(f"{len(self.tested)} scans of {len(self.gallery)} people. Rates are percent.\n")

    def _find(self, path):
        """The fit, and its landmarks with any true ones in place of those found."""
        face = self.recognizer.register(sellion.read(path))
        points, surface_from_file = (
            face.fit.landmarks.copy(),
            np.linalg.inv(face.face_from_surface) @ face.pose.face_from_scan,
        )
        for name, point in self._given.get(path, {}).items():
            points[LANDMARKS.index(name)] = apply(surface_from_file, point)
        return face.fit, points

    @staticmethod
    def each(job, items):
        """The job's result for each item, with None for a failure and for an item that is None."""
        results = run_all(lambda item: None if item is None else attempt(job, item), items)
        return [None if isinstance(result, sellion.SellionError) else result for result in results]

    def scores(self, method, rows):
        """All tested scans against all, with NaN for a scan that has no row."""
        rows = rows[: len(self.tested)]
        usable = np.array([row is not None for row in rows])
        stacked = np.array([np.zeros(method.width, np.int16) if row is None else row for row in rows])
        return np.where(usable[:, None] & usable, method.scores(stacked, stacked), np.nan)

    def all_pairs(self, scores, chosen=None):
        chosen = self.tested if chosen is None else self.tested[chosen[self.tested]]
        return roc(scores[np.ix_(chosen, chosen)], self.people[chosen])

    def against_gallery(self, scores, neutral):
        """The curve and the ranks of the neutral probes, or of the others."""
        probes = self.probes[self.neutral[self.probes] == neutral]
        arguments = scores[np.ix_(probes, self.gallery)], self.people[probes], self.people[self.gallery]
        return (roc(*arguments), ranks(*arguments)) if len(probes) else None

    def table(self, title, header, rows):
        lines = ["", f"## {title}", "", "| " + " | ".join(header) + " |", "|---" * len(header) + "|"]
        for name, *values in rows:
            cells = [value if isinstance(value, str) else f"{100 * value:.2f}" for value in values]
            lines.append("| " + " | ".join([name, *cells]) + " |")
        print("\n".join(lines), flush=True)
        with (self.out / "results.md").open("a") as file:
            file.write("\n".join(lines) + "\n")

    def figure(self, name, across, up, lines, log=False):
        figure = Figure(layout="constrained")
        axes = figure.subplots()
        for label, (x, y) in lines.items():
            axes.plot(x, y, label=label)
        axes.set(xlabel=across, ylabel=up, xscale="log" if log else "linear", title=name)
        axes.legend()
        figure.savefig(self.out / f"{name}.pdf")

    def roc_figure(self, name, curves):
        lines = {label: (curve.fmr, 1 - curve.fnmr) for label, curve in curves.items()}
        self.figure(name, "false match rate", "verification rate", lines, log=True)
