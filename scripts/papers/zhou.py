"""Zhou et al.'s experiments: table 1, figures 9 to 13, and their future work."""

from dataclasses import replace

import numpy as np

import sellion
from sellion.batch import attempt
from sellion.geometry.rigid import apply
from sellion.methods.choice import choose
from sellion.methods.histogram import Histogram, face_region
from sellion.registration.unaided import normalize_unaided
from sellion.training.histogram import learn_depths

TABLE_1 = {(67, 3): 7.36, (28, 6): 6.18, (48, 6): 6.13, (67, 6): 6.00, (67, 12): 5.90}
METRICS = "cityblock", "euclidean", "correlation"


def run(study):
    regions = study.each(lambda face: face_region(face[0].surface), study.faces)
    shipped = Histogram(study.recognizer.model.depths)
    taught = [i for i in study.training[:250] if regions[i] is not None]
    # The limits come from 250 scans, as in the paper. Weights need repeated scans, so they stay as shipped.
    depths = learn_depths(np.array([regions[i] for i in taught]), study.people[taught])
    own = Histogram(replace(depths, separation=shipped.depths.separation))

    def scores(method):
        return study.scores(method, study.each(method.encode_region, regions))

    published = choose("histogram:published", study.recognizer.model)[0]
    unaided = {f"N={n}, K={k}": replace(published, depths=depths, stripes=n, bins=k) for n, k in TABLE_1}
    unaided |= {m: replace(published, depths=depths, bins=6, metric=m) for m in METRICS}
    unaided |= {"as published": published, "and bridging and smoothing": replace(published, smooth=True)}
    unaided["and an even grid, not the scan's points"] = replace(published, smooth=True, points="grid")
    found = study.each(lambda entry: without_finder(study, entry, unaided.values()), study.entries[: len(study.tested)])
    alone = {
        label: study.all_pairs(study.scores(method, [each and each[1][number] for each in found]))
        for number, (label, method) in enumerate(unaided.items())
    }
    rows = [
        ("after the face finder", np.mean([regions[i] is None for i in study.tested])),
        ("with no face finder, or a tip over 10 mm off", np.mean([each is None or each[0] > 10 for each in found])),
    ]
    study.table("Zhou: failures to normalise (the paper: 8.65)", ["", "failed"], rows)

    whole = replace(published, points="grid", smooth=True, finder=True)
    steps = {label: alone[label] for label in list(alone)[-3:]}
    steps["and the face finder"] = study.all_pairs(scores(whole))
    steps["and the 99.5th percentile"] = study.all_pairs(scores(replace(whole, percentile=99.5)))
    steps["and no mouth or jaw"] = study.all_pairs(scores(shipped))
    rows = [(label, curve.eer()) for label, curve in steps.items()]
    study.table("Zhou: from the paper to the default, one change after another", ["", "EER"], rows)

    sixteen = replace(own, stripes=17)
    limits = {
        f"{p}th percentile": (np.arange(1, 18), sixteen.candidate_limits(p)) for p in (99.5, 99.9, 99.95, 99.9999)
    }
    study.figure("zhou-figure-9", "stripe, from the bottom", "upper depth limit, mm", limits)

    matrices = {f"N={n}, K={k}": scores(replace(own, stripes=n, bins=k)) for n, k in TABLE_1}
    curves = {label: study.all_pairs(matrix) for label, matrix in matrices.items()}
    rows = [
        (label, curve.eer(), alone[label].without_failures().eer(), paper / 100)
        for (label, curve), paper in zip(curves.items(), TABLE_1.values(), strict=True)
    ]
    study.table("Zhou: table 1", ["", "EER", "as published, without failures", "the paper, on FRGC"], rows)
    study.roc_figure("zhou-figure-13", curves)
    for name, part in (("zhou-figure-11", "K=6"), ("zhou-figure-12", "N=67")):
        lines = {}
        for label in (label for label in curves if part in label):
            curve = curves[label]
            lines |= {
                f"FMR, {label}": (-curve.thresholds, curve.fmr),
                f"FNMR, {label}": (-curve.thresholds, curve.fnmr),
            }
        study.figure(name, "city block distance", "error rate", lines)

    metrics = {m: study.all_pairs(scores(replace(own, bins=6, metric=m))) for m in METRICS}
    study.table(
        "Zhou: metrics at N=67, K=6",
        ["", "EER", "as published"],
        [(m, metrics[m].eer(), alone[m].without_failures().eer()) for m in METRICS],
    )
    study.roc_figure("zhou-figure-10", metrics)

    variants = {
        "as shipped": shipped,
        "limits from this data set": own,
        "weighted comparison": replace(own, weighted=True),
        "stripes of unequal height": replace(own, uneven=True),
    }
    rows = []
    for name, method in variants.items():
        matrix = scores(method)
        rows.append((name, study.all_pairs(matrix).eer(), study.all_pairs(matrix, study.neutral).eer()))
    study.table("Zhou: future work, and expression", ["", "EER", "EER of neutral scans alone"], rows)


def without_finder(study, entry, methods):
    """How far the paper's steps put the nose tip from the face finder's, and each method's row."""
    scan = sellion.read(entry.path)
    poses = {smooth: normalize_unaided(scan, smooth) for smooth in (False, True)}
    face = attempt(study.recognizer.register, scan)
    tips = (
        [] if isinstance(face, sellion.SellionError) else [apply(p, face.nose / face.unit_mm) for p in poses.values()]
    )
    rows = [attempt(lambda method: method.encode_normalised(scan, poses[method.smooth]), method) for method in methods]
    return max(map(np.linalg.norm, tips), default=0), [
        None if isinstance(row, sellion.SellionError) else row for row in rows
    ]
