"""Accuracy of the default method on exam cohorts, as the rows of docs/method.md.

python benchmarks/exam.py COHORT... [--parts] [--model FILE]

A cohort is a folder that the exam wrote. The gallery holds the first scan of the first half of its people.
"""

import argparse
from pathlib import Path

import numpy as np

import sellion
from sellion.batch import attempt, run_all
from sellion.evaluation.listing import first_neutral
from sellion.evaluation.metrics import rank_rate, roc
from sellion.methods import distances
from sellion.methods.default import GROUP
from sellion.methods.roster import Roster
from sellion.registration.quality import evidence, require_recognisable
from sellion.results import search_fmr
from sellion.scans.datasets import list_dataset


def measure(recognizer, paths):
    """Each scan's features and clues, and whether it has any."""

    def one(path):
        fit = recognizer.register(sellion.read(path)).fit
        require_recognisable(fit)
        return fit.features, evidence(fit)

    results = list(run_all(lambda path: attempt(one, path), paths))
    usable = np.array([not isinstance(result, sellion.SellionError) for result in results])
    filler = results[usable.argmax()]
    features, clues = zip(*(result if ok else filler for result, ok in zip(results, usable, strict=True)), strict=True)
    return np.array(features), np.array(clues), usable


def ranking(scores, usable, people, gallery):
    """EER, VR at 0.1% and rank-1, with failures counted as errors."""
    scores = np.where(usable[:, None] & usable, scores, np.nan)
    curve, probes = roc(scores, people), np.setdiff1d(np.arange(len(people)), gallery)
    return (
        curve.eer(),
        curve.verification_rate(1e-3),
        rank_rate(scores[probes][:, gallery], people[probes], people[gallery]),
    )


def decisions(recognizer, rows, scores, usable, people, gallery):
    """Bare false matches and rejections; then in a gallery: false matches, strangers named, and members named."""
    threshold = recognizer.threshold()
    accepted, same = (scores >= threshold) & usable[:, None] & usable, people[:, None] == people
    bare = accepted[~same].mean(), 1 - accepted[same & ~np.eye(len(people), dtype=bool)].mean()

    enrolled = gallery[: len(gallery) // 2]
    enrolled = enrolled[usable[enrolled]]
    roster = Roster(recognizer.method, recognizer.calibration)
    roster.put(people[enrolled], rows[enrolled])
    probes = np.setdiff1d(np.arange(len(people)), enrolled)
    # The cohort only ever lowers a score, so only the pairs that match bare can match in the gallery.
    suspects = np.argwhere((accepted & ~same)[probes][:, enrolled])
    false_matches = sum(roster.verify(rows[probes[i]], people[enrolled[j]]) >= threshold for i, j in suspects)
    strict = recognizer.threshold(search_fmr(len(enrolled)))
    best = [roster.search(rows[probe], 1)[0] for probe in probes]
    named = np.array([person if score >= strict else -1 for person, score in best])
    named[~usable[probes]] = -1
    member = np.isin(people[probes], people[enrolled])
    in_gallery = false_matches / (~same[probes][:, enrolled]).sum()
    return *bare, in_gallery, (named[~member] >= 0).mean(), (named == people[probes])[member].mean()


def parts(recognizer, features, clues):
    """Score matrices as the method is built up."""
    method, deformable = recognizer.method, recognizer.model.deformable
    modes = len(deformable.is_identity)
    weights = features[:, 1 : 1 + modes][:, deformable.is_identity]
    yield "identity weights of the fit, by cosine", -distances.cosine(weights, weights)
    rows = method.encode_features(features, clues)
    coordinates = rows[:, : method.groups * GROUP]
    yield "learned projection, by distance", -distances.euclidean(coordinates, coordinates)
    same_doubt = method.encode_features(features, np.broadcast_to(clues.mean(0), clues.shape))
    yield "heavy-tailed groups, one doubt for all", method.scores(same_doubt, same_doubt)
    yield "each scan's own doubt (the default)", method.scores(rows, rows)
    coarse = features.copy()
    coarse[:, 1 + modes :] = 0
    rows = method.encode_features(coarse, clues)
    yield "the default, without the fit's left-over detail", method.scores(rows, rows)


def row(name, values):
    print(f"| {name} | " + " | ".join(f"{100 * value:.4g}" for value in values) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--parts", action="store_true", help="also show what each part of the method contributes")
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    recognizer = sellion.Recognizer(model=options.model)
    print("| percent | EER | VR | rank-1 | no template | FMR | FNMR | gallery FMR | strangers named | members named |")
    for cohort in options.cohorts:
        entries = list_dataset(cohort)
        people = np.unique([entry.person for entry in entries], return_inverse=True)[1]
        features, clues, usable = measure(recognizer, [entry.path for entry in entries])
        rows = recognizer.method.encode_features(features, clues)
        scores, labels = recognizer.method.scores(rows, rows), (usable, people, np.array(first_neutral(entries)))
        row(cohort.name, [*ranking(scores, *labels), 1 - usable.mean(), *decisions(recognizer, rows, scores, *labels)])
        for name, scores in parts(recognizer, features, clues) if options.parts else ():
            row(f"  {name}", ranking(scores, *labels))


if __name__ == "__main__":
    main()
