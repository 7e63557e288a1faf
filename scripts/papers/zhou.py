"""Zhou et al.'s experiments: table 1, figures 9 to 13, and their future work."""

from dataclasses import replace

import numpy as np

import sellion
from sellion.geometry.raster import grid_triangles
from sellion.geometry.rigid import apply, transform
from sellion.methods.histogram import Histogram, face_region
from sellion.registration.normalize import normalize_unaided
from sellion.scans.units import millimetres
from sellion.training.histogram import learn_depths

TABLE_1 = {(67, 3): 7.36, (28, 6): 6.18, (48, 6): 6.13, (67, 6): 6.00, (67, 12): 5.90}
UNAIDED_SCANS = 300


def run(study):
    regions = study.each(lambda face: face_region(face[0].surface), study.faces)
    shipped = Histogram(study.recognizer.model.depths)
    taught = [i for i in study.training[:250] if regions[i] is not None]
    # The limits come from 250 scans, as in the paper. Weights need repeated scans, so they stay as shipped.
    depths = learn_depths(np.array([regions[i] for i in taught]), study.people[taught])
    own = Histogram(replace(depths, separation=shipped.depths.separation))

    def scores(method):
        return study.scores(method, study.each(method.encode_region, regions))

    failed = np.mean([regions[i] is None for i in study.tested])
    rows = [
        ("after the face finder", failed),
        ("with no face finder, or a tip over 10 mm off", unaided_failures(study)),
    ]
    study.table("Zhou: failures to normalise (the paper: 8.65)", ["", "failed"], rows)

    sixteen = replace(own, stripes=17)
    limits = {
        f"{p}th percentile": (np.arange(1, 18), sixteen.candidate_limits(p)) for p in (99.5, 99.9, 99.95, 99.9999)
    }
    study.figure("zhou-figure-9", "stripe, from the bottom", "upper depth limit, mm", limits)

    matrices = {f"N={n}, K={k}": scores(replace(own, stripes=n, bins=k)) for n, k in TABLE_1}
    curves = {label: study.all_pairs(matrix) for label, matrix in matrices.items()}
    rows = [
        (label, curve.eer(), curve.without_failures().eer(), paper / 100)
        for (label, curve), paper in zip(curves.items(), TABLE_1.values(), strict=True)
    ]
    study.table("Zhou: table 1", ["", "EER", "EER without failures", "the paper, on FRGC"], rows)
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

    metrics = {
        m: study.all_pairs(scores(replace(own, bins=6, metric=m))) for m in ("cityblock", "euclidean", "correlation")
    }
    study.table("Zhou: metrics at N=67, K=6", ["", "EER"], [(name, curve.eer()) for name, curve in metrics.items()])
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


def unaided_failures(study):
    """How often the paper's steps fail on whole scans. The face finder only says whether they found the nose."""

    def succeeds(entry):
        scan = sellion.read(entry.path)
        face = study.recognizer.register(scan)
        triangles = grid_triangles(*scan.points.shape[:2]) if scan.points.ndim == 3 else scan.triangles
        if triangles is None:
            return None
        viewer_from_file = transform(np.diag([1, -1, -1] if scan.camera else [1, 1, 1]) * millimetres(face.unit))
        pose = normalize_unaided(apply(viewer_from_file, scan.points.reshape(-1, 3)), triangles)
        tip = apply(viewer_from_file @ np.linalg.inv(face.surface_from_scan), face.fit.landmarks[0])
        return np.linalg.norm(apply(pose, tip)) < 10

    some = study.tested[:: max(len(study.tested) // UNAIDED_SCANS, 1) | 1]
    return np.mean([not result for result in study.each(succeeds, [study.entries[i] for i in some])])
