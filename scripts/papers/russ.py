"""Russ et al.'s experiments: synthesis, and recognition with a PCA of the gallery."""

from dataclasses import replace

import numpy as np

from sellion.methods.pca import Pca
from sellion.morphometry.synthesis import rebuilt
from sellion.pictures import mesh_picture, save_picture, sheet
from sellion.registration.correspond import Procedure, correspond
from sellion.training.pca import AS_PUBLISHED, UPPER_FACE, WHOLE_FACE, corresponded, learn_eigenfaces
from sellion.training.reference import one_face

HEADER = ["", "neutral rank-1", "neutral VR", "expression rank-1", "expression VR"]


def run(study):
    model = study.recognizer.model

    def points(recipe=UPPER_FACE, reference=model.reference, error_mm=0.0, **options):
        part = reference.down_to(recipe.reach_mm, recipe.rise)
        errors = np.random.default_rng(0).normal(0, error_mm / 3**0.5, (len(study.faces), 12, 3)).astype(np.float32)
        faces = [face and (face[0], face[1] + error) for face, error in zip(study.faces, errors, strict=True)]
        return study.each(lambda face: correspond(part, face[0], recipe.procedure, landmarks=face[1], **options), faces)

    def of_gallery(matches, count=None):
        """It only encodes the given matches, so any recipe and reference serve."""
        taught = np.array([matches[i] for i in study.gallery if matches[i] is not None][:count])
        return Pca(model.reference, learn_eigenfaces(taught, UPPER_FACE._replace(axes=len(taught))))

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

    def again(*arguments, **options):
        return lambda: (of_gallery(matches := points(*arguments, **options)), matches)

    usual = points()
    own, people = of_gallery(usual), len(study.gallery)
    variants = {"as shipped": lambda: (Pca(model.reference, model.upper_face), usual)}
    variants |= {f"{s:.0%} of the gallery's": lambda s=s: (replace(own, share=s), usual) for s in (1, 0.6, 0.2, 0.05)}
    compare("share of coefficients", "share", variants)
    sizes = sorted({max(size, 3) for size in (people // 6, people // 3, 2 * people // 3, people)})
    variants = {f"{n} people": lambda n=n: (replace(of_gallery(usual, n), share=0.6), usual) for n in sizes}
    compare("size of the training set", "training", variants)
    variants = {"cosine, normal search": lambda: (own, usual), "L2": lambda: (replace(own, metric="l2"), usual)}
    compare("metric and correspondence", "design", variants | {"nearest neighbour": again(search="nearest")})

    by_features = UPPER_FACE._replace(procedure=Procedure(scale="mouth"))
    variants = {f"{scaling}, by the fit's size": again(scaling=scaling) for scaling in ("off", "vertical", "all")}
    for scaling in ("vertical", "all"):
        for error in (0, 2):
            variants[f"{scaling}, by landmarks moved {error} mm"] = again(by_features, scaling=scaling, error_mm=error)
    compare("scaling of the reference", "scaling", variants)

    single = one_face(model.deformable, [study.faces[i][0] for i in study.gallery if study.faces[i]])
    recipe = AS_PUBLISHED
    variants = {f"as published, with {len(single.vertices):,} vertices": again(recipe, single)}
    for label, change in (("point-to-plane ICP", {"icp": "plane"}), ("the fit's size", {"scale": "size"})):
        recipe = recipe._replace(procedure=recipe.procedure._replace(**change))
        variants[f"and {label}"] = again(recipe, single)
    variants["and the median reference"] = again(recipe)
    variants["and the upper face"] = again(UPPER_FACE._replace(procedure=recipe.procedure))
    variants["and about the centroid"] = lambda: (own, usual)
    compare("from the paper to the default, one change after another", "departures", variants)
    synthesis(study)


def synthesis(study):
    """Figure 6, with two thirds of the gallery as the training set."""
    model, usable = study.recognizer.model, np.array([face is not None for face in study.faces])
    gallery = study.gallery[usable[study.gallery]]
    taught, others = np.split(gallery, [2 * len(gallery) // 3])
    matches = corresponded(model.reference, [study.faces[i][0] for i in taught], WHOLE_FACE)
    model = replace(model, whole_face=learn_eigenfaces(matches, WHOLE_FACE._replace(axes=len(taught))))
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
