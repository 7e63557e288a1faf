"""Russ et al.'s experiments: synthesis, and recognition with a PCA of the gallery."""

from dataclasses import replace

import numpy as np

from sellion.methods.pca import Pca
from sellion.morphometry.synthesis import rebuilt
from sellion.pictures import mesh_picture, save_picture, sheet
from sellion.registration.correspond import correspond
from sellion.training.pca import UPPER_FACE_MM, WHOLE_FACE_MM, corresponded, learn_eigenfaces

HEADER = ["", "neutral rank-1", "neutral VR", "expression rank-1", "expression VR"]


def run(study):
    model = study.recognizer.model

    def points(reach_mm=UPPER_FACE_MM, error_mm=0.0, **options):
        part = model.reference.down_to(reach_mm)
        errors = np.random.default_rng(0).normal(0, error_mm / 3**0.5, (len(study.faces), 12, 3)).astype(np.float32)
        faces = [
            face and (face[0].surface.heights, face[1] + error) for face, error in zip(study.faces, errors, strict=True)
        ]
        return study.each(lambda face: correspond(part, *face, **options)[0], faces)

    def of_gallery(matches, count=None):
        taught = np.array([matches[i] for i in study.gallery if matches[i] is not None][:count])
        return Pca(model.reference, learn_eigenfaces(taught, UPPER_FACE_MM, count=len(taught)))

    def compare(title, name, variants):
        """A table, ROC and CMC figures for variants, each a function that gives a method and the matched points."""
        rows, curves, cumulative = [], {}, {}
        for label, variant in variants.items():
            method, matches = variant()
            scores, row = study.scores(method, study.each(method.encode_points, matches)), [label]
            for neutral, kind in ((True, "neutral"), (False, "expression")):
                if (found := study.against_gallery(scores, neutral)) is None:
                    row += ["none", "none"]
                    continue
                curve, ranks = found
                row += [np.mean(ranks == 1), curve.verification_rate(1e-3)]
                curves[f"{label}, {kind}"] = curve
                cumulative[f"{label}, {kind}"] = np.arange(1, 21), (ranks[:, None] <= np.arange(1, 21)).mean(0)
            rows.append(row)
        study.table(f"Russ: {title}", HEADER, rows)
        study.roc_figure(f"russ-{name}-roc", curves)
        study.figure(f"russ-{name}-cmc", "rank", "identification rate", cumulative)

    def again(**options):
        return lambda: (of_gallery(matches := points(**options)), matches)

    usual = points()
    own, people = of_gallery(usual), len(study.gallery)
    variants = {"as shipped": lambda: (Pca(model.reference, model.upper_face), usual)}
    variants |= {f"{s:.0%} of the gallery's": lambda s=s: (replace(own, share=s), usual) for s in (1, 0.6, 0.2, 0.05)}
    compare("share of coefficients", "share", variants)
    sizes = sorted({max(size, 3) for size in (people // 6, people // 3, 2 * people // 3, people)})
    variants = {f"{n} people": lambda n=n: (replace(of_gallery(usual, n), share=0.6), usual) for n in sizes}
    compare("size of the training set", "training", variants)
    variants = {"cosine, normal search": lambda: (own, usual), "L2": lambda: (replace(own, metric="l2"), usual)}
    variants |= {"nearest neighbour": again(search="nearest"), "down to the chin": again(reach_mm=WHOLE_FACE_MM)}
    compare("metric, correspondence and reach", "design", variants)
    variants = {
        f"{scaling}, landmarks moved {error} mm": again(scaling=scaling, error_mm=error)
        for scaling in ("off", "vertical", "all")
        for error in (0, 2)
    }
    compare("scaling of the reference", "scaling", variants)
    synthesis(study)


def synthesis(study):
    """Figure 6, with two thirds of the gallery as the training set."""
    model, usable = study.recognizer.model, np.array([face is not None for face in study.faces])
    gallery = study.gallery[usable[study.gallery]]
    taught, others = np.split(gallery, [2 * len(gallery) // 3])
    matches = corresponded(model.reference, [study.faces[i][0] for i in taught], WHOLE_FACE_MM)
    model = replace(model, whole_face=learn_eigenfaces(matches, WHOLE_FACE_MM, count=len(taught)))
    again = study.probes[(usable & study.neutral & np.isin(study.people, study.people[taught]))[study.probes]]
    rows, tiles = [], []
    for case, scans in (
        ("a training scan", taught),
        ("a new scan of a trained person", again),
        ("a new person", others),
    ):
        if faces := [rebuilt(model, study.faces[i][0]) for i in scans[:50]]:
            rows.append((case, f"{np.mean([face.error_mm for face in faces]):.2f}"))
            for points, caption in ((faces[0].original, case), (faces[0].vertices, "synthesised")):
                tiles.append((mesh_picture(points, model.reference.triangles), caption))
    study.table("Russ: synthesis", ["", "error, mm"], rows)
    save_picture(sheet(tiles, 2), study.out / "russ-figure-6.png")
