"""How well `register` and `change` do, on the exam's simulated heads and on two real ones.

python benchmarks/heads.py [--population flame] [--seed 1] [--heads 30] [--meshmonk]
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import sellion
from sellion.geometry.closest import barycentric
from sellion.geometry.raster import vertex_normals
from sellion.geometry.rigid import apply, procrustes
from sellion.model.atlas import shipped_atlas
from sellion.morphometry.change import change_between

SHARED = Path(os.environ.get("SELLION_TEST_DATA", Path(__file__).parents[2] / "shared"))
sys.path.insert(0, str(SHARED / "exam"))
sys.dont_write_bytecode = True
import heads  # noqa: E402
import scanner  # noqa: E402

ATLAS, RECOGNIZER = shipped_atlas(), sellion.Recognizer()
FIVE = ("endocanthion_right", "endocanthion_left", "pronasale", "cheilion_right", "cheilion_left")
PUBLISHED = {  # each landmark's row in its publishers' file
    "menpo": dict(zip(FIVE, (20, 23, 37, 48, 54), strict=True))
    | {"sellion": 34, "subnasale": 40, "exocanthion_right": 17, "exocanthion_left": 26}
    | {"labiale_superius": 51, "labiale_inferius": 57, "gnathion": 8},
    "meshmonk": {name: row for row, name in enumerate(FIVE)},
}


def by_meshmonk(face, shape, triangles):
    """From the template, placed and scaled by our landmarks, which stand in for its user's clicks."""
    import meshmonk

    def features(points, triangles):
        return np.c_[points, meshmonk.compute_normals(points.astype("f4"), triangles)].astype("f4")

    ours = face.mesh.vertices[ATLAS.landmark_vertices]
    size = procrustes(ATLAS.vertices[ATLAS.landmark_vertices], ours)[1]
    start = apply(procrustes(ATLAS.vertices[ATLAS.landmark_vertices] * size, ours)[0], ATLAS.vertices * size)
    return meshmonk.pyramid_register(
        floating_features=features(start, ATLAS.triangles),
        floating_faces=ATLAS.triangles,
        target_features=features(shape, triangles),
        target_faces=triangles,
    ).aligned_features[:, :3]


def correspondence(population, rng, count, with_peer):
    places, seconds, measured = {"sellion": [], "meshmonk": []}, {"sellion": [], "meshmonk": []}, []
    for _ in range(count):
        shape, began = heads.head(population, rng), time.perf_counter()
        face = RECOGNIZER.register(sellion.Scan(shape, population.tris, "mm"))
        found = {"sellion": face.mesh.vertices}
        seconds["sellion"].append(time.perf_counter() - began)
        shape, began = apply(face.pose.face_from_scan, shape), time.perf_counter()
        if with_peer:
            found["meshmonk"] = by_meshmonk(face, shape, population.tris.astype("i4"))
            seconds["meshmonk"].append(time.perf_counter() - began)
        for name, vertices in found.items():
            places[name].append(heads.anatomy(population, shape, vertices))
        measured.append(face.mesh.measured.mean())
    front = KDTree(ATLAS.vertices).query(RECOGNIZER.model.reference.vertices)[1]
    for name in found:
        error, ms = heads.correspondence_error(np.array(places[name])), 1000 * np.median(seconds[name])
        print(f"{name}: {error.mean():.2f} mm, {error[front].mean():.2f} on the front of the face, {ms:.0f} ms")
    print(f"measured: {np.mean(measured):.2%}, at least {min(measured):.2%}")


def planted_change(population, rng, count):
    """A bump of 3 to 10 mm, in or out, which ends 30 mm from its centre. The second scan has another pose."""
    errors, rests = [], []
    for number in range(count):
        shape = heads.head(population, rng)
        before = RECOGNIZER.register(sellion.Scan(shape, population.tris, "mm"))
        shape, mesh = apply(before.pose.face_from_scan, shape), before.mesh
        cheek = KDTree(ATLAS.vertices).query([42, -8, -32])[1]
        vertex = (ATLAS.landmarks["pronasale"], ATLAS.landmarks["pogonion"], cheek)[number % 3]
        centre, normal = mesh.vertices[vertex], vertex_normals(mesh.vertices, mesh.triangles)[vertex]
        mm, away = rng.uniform(3, 10) * rng.choice([-1, 1]), np.linalg.norm(shape - centre, axis=1)
        moved = shape + np.outer(np.sin(np.pi / 2 * ((30 - away) / 22).clip(0, 1)) ** 2, mm * normal)
        try:
            after = RECOGNIZER.register(sellion.Scan(moved[:, [1, 2, 0]] + 50, population.tris, "mm"))
        except sellion.NoFaceError:
            print(f"a face changed by {mm:.1f} mm was not found")
            continue
        distances = change_between(before, after).distances_mm
        errors.append(abs(distances[vertex] - mm))
        rests.append(np.nanmax(np.abs(distances[np.linalg.norm(mesh.vertices - centre, axis=1) > 45])))
    print(f"planted change: worst error {np.max(errors):.2f} mm; elsewhere at most {np.max(rests):.2f} mm")


def real_landmarks():
    for name, rows in PUBLISHED.items():
        face = RECOGNIZER.register(sellion.read(SHARED / "scans" / f"{name}.obj"))
        points = apply(face.pose.face_from_scan, np.loadtxt(SHARED / "scans" / f"{name}.landmarks.csv", delimiter=","))
        errors = np.array([np.linalg.norm(points[row] - face.mesh.landmarks[mark]) for mark, row in rows.items()])
        print(f"{name} (real): {len(rows)} landmarks, mean {errors.mean():.2f} mm")
        print(dict(zip(rows, errors.round(1).tolist(), strict=True)))
        if name == "menpo":
            corners, shares, _ = barycentric(face.mesh.vertices, face.mesh.triangles, points[:17].astype("f4"), 40)
            feet = np.einsum("ij,ijk->ik", shares, face.mesh.vertices[corners])
            print(f"its jaw line: at most {np.linalg.norm(feet - points[:17], axis=1).max():.2f} mm from the mesh")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--population", default="flame")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--heads", type=int, default=30)
    parser.add_argument("--meshmonk", action="store_true")
    given = parser.parse_args()
    people, random = scanner.Population(SHARED / "faces" / f"{given.population}.npz"), np.random.default_rng(given.seed)
    real_landmarks()
    correspondence(people, random, given.heads, given.meshmonk)
    planted_change(people, random, given.heads)
