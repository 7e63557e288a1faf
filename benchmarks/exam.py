"""Accuracy of the default method on exam cohorts, as the rows of docs/method.md.

python benchmarks/exam.py COHORT... [--model FILE] [--unscaled-every N]

A cohort is a folder that the exam wrote. The gallery holds the first scan of the first half of its people.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np

import sellion
from sellion.batch import attempt, run_anywhere
from sellion.evaluation.listing import first_neutral
from sellion.evaluation.metrics import rank_rate, roc
from sellion.methods.index import Index
from sellion.results import search_fmr
from sellion.scans.datasets import list_dataset

PLAIN = {"neutral", "expression", "pose", "occlusion"}


def template(recognizer, unscaled_every, numbered):
    """Every so many scans become a bare cloud at a random scale."""
    number, path = numbered
    scan = sellion.read(path)
    if unscaled_every and number % unscaled_every == 0:
        scale = 10 ** np.random.default_rng(number).uniform(-4, 2)
        scan = sellion.Scan(scan.points[np.isfinite(scan.points[..., 2])] * scale, unit="unknown")
    return attempt(recognizer.extract, scan)


def ranking(scores, people, gallery):
    """Failures count as errors."""
    curve, probes = roc(scores, people), np.setdiff1d(np.arange(len(people)), gallery)
    rank_1 = rank_rate(scores[probes][:, gallery], people[probes], people[gallery])
    return {"EER": curve.eer(), "VR": curve.verification_rate(1e-3), "rank-1": rank_1}


def bare(accepted, people):
    same = people[:, None] == people
    return {
        "false matches": accepted[~same].mean(),
        "rejected": 1 - accepted[same & ~np.eye(len(same), dtype=bool)].mean(),
    }


def altered(accepted, people, gallery, changed):
    same, against_first = people[:, None] == people, changed[:, None] & np.isin(np.arange(len(people)), gallery)
    return {
        "false matches, both altered": accepted[changed[:, None] & changed & ~same].mean(),
        "false matches, one altered": accepted[against_first & ~same].mean(),
        "recognised": accepted[against_first & same].mean(),
    }


def in_gallery(recognizer, rows, usable, accepted, people, gallery):
    enrolled = gallery[: len(gallery) // 2]
    enrolled = enrolled[usable[enrolled]]
    index = Index(recognizer.method, recognizer.thresholds)
    index.put(people[enrolled], rows[enrolled])
    probes = np.setdiff1d(np.arange(len(people)), enrolled)
    strangers = people[probes, None] != people[enrolled]
    # The cohort only ever lowers a score, so only the pairs that match bare can match in the gallery.
    suspects = np.argwhere(accepted[probes][:, enrolled] & strangers)
    false = sum(index.verify(rows[probes[i]], people[enrolled[j]]) >= recognizer.threshold() for i, j in suspects)
    strict = recognizer.threshold(search_fmr(len(enrolled)))
    best = [index.search(rows[probe], 1)[0] for probe in probes]
    named = np.where(usable[probes], [person if score >= strict else -1 for person, score in best], -1)
    member = np.isin(people[probes], people[enrolled])
    return {
        "verify: false matches": false / strangers.sum(),
        "strangers named": (named[~member] >= 0).mean(),
        "members named": (named == people[probes])[member].mean(),
    }


def figures(recognizer, cohort, unscaled_every):
    entries = list_dataset(cohort)
    people = np.unique([entry.person for entry in entries], return_inverse=True)[1]
    results = list(
        run_anywhere(partial(template, recognizer, unscaled_every), enumerate(entry.path for entry in entries))
    )
    usable, gallery = np.array([isinstance(one, sellion.Template) for one in results]), np.array(first_neutral(entries))
    rows = np.array([(one if ok else results[usable.argmax()]).row for one, ok in zip(results, usable, strict=True)])
    scores = np.where(usable[:, None] & usable, recognizer.method.scores(rows, rows), np.nan)
    accepted = scores >= recognizer.threshold()
    changed = np.array([entry.conditions["condition"] not in PLAIN for entry in entries])
    if changed.any():
        found = altered(accepted, people, gallery, changed) | {"no template": 1 - usable[changed].mean()}
    else:
        found = ranking(scores, people, gallery) | {"no template": 1 - usable.mean()} | bare(accepted, people)
    reasons = Counter(one.reason for one in results if isinstance(one, sellion.NoFaceError))
    return found | in_gallery(recognizer, rows, usable, accepted, people, gallery), reasons


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--unscaled-every", type=int, default=0, metavar="N")
    options = parser.parse_args()
    recognizer, header = sellion.Recognizer(model=options.model), None
    for cohort in options.cohorts:
        found, reasons = figures(recognizer, cohort, options.unscaled_every)
        if header != (header := " | ".join(found)):
            print(f"| percent | {header} | refusals |")
        cells = " | ".join(f"{100 * value:.4g}" for value in found.values())
        print(f"| {cohort.name} | {cells} | {dict(reasons)} |", flush=True)


if __name__ == "__main__":
    main()
