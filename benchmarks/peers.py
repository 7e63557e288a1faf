"""Times Sellion beside its peers, on one core each, as the rows of docs/speed.md.

uv run --with small_gicp --with open3d --with faiss-cpu --with meshmonk benchmarks/peers.py [GROUP...]

The inputs are the exam's, from a seed of their own, and the real scans; SELLION_TEST_DATA says where they are.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import gzip
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sellion
from sellion.batch import attempt, run_all, run_anywhere
from sellion.geometry.raster import grid_triangles
from sellion.geometry.rigid import apply, rotation, transform, turn
from sellion.methods.index import Index
from sellion.model.atlas import shipped_atlas
from sellion.scans.units import millimetres

SHARED = Path(os.environ.get("SELLION_TEST_DATA", "../shared"))
ALL_CORES = os.sched_getaffinity(0)
RNG = np.random.default_rng(77)


def beside(*works, rounds=3):
    """For each job and its inputs: the median over the inputs of the best time for each, in ms.

    The jobs take turns, after a warming call, so that a busy spell of the machine falls on all alike.
    """
    times = [np.empty((rounds, len(inputs))) for _, inputs in works]
    for job, inputs in works:
        job(inputs[0])
    for number in range(rounds):
        for (job, inputs), own in zip(works, times, strict=True):
            for index, each in enumerate(inputs):
                start = time.perf_counter()
                job(each)
                own[number, index] = time.perf_counter() - start
    return [1000 * np.median(own.min(0)) for own in times]


def timed(job, inputs, rounds=3):
    return beside((job, inputs), rounds=rounds)[0]


def report(work, own, peer, theirs):
    print(f"| {work} | {own:.3g} | {peer} | {theirs:.3g} | {theirs / own:.2f} |", flush=True)


def exam(folder, kind, people=8):
    out = folder / f"{kind}-{people}"
    if not out.exists():
        script, faces = SHARED / "exam/make_exam.py", SHARED / "faces/ict.npz"
        subprocess.run(
            [sys.executable, script, kind, out, "--faces", faces, "--people", str(people), "--seed", "77"], check=True
        )
    return sorted(out.glob("*/*.png"))


def in_face_frame(face):
    points = face.scan.points.reshape(-1, 3).astype(float)
    points = points[np.isfinite(points[:, 0])] * (millimetres(face.unit) if face.scan.camera else 1)
    return apply(face.pose.face_from_scan, points)


def extraction(folder):
    import small_gicp

    recognizer = sellion.Recognizer()
    scans = [sellion.read(path) for path in exam(folder, "studio")]
    crops = [
        points[np.linalg.norm(points, axis=1) < 100] for points in map(in_face_frame, map(recognizer.register, scans))
    ]
    reference = apply(transform(turn(4, 4, 2), [2, 2, 2]), recognizer.model.deformable.mean[:1200].astype(float))
    options = {"registration_type": "PLANE_ICP", "downsampling_resolution": 2.0, "max_correspondence_distance": 10.0}
    icp = partial(small_gicp.align, source_points=reference, num_threads=1, **options)
    peer = f"small_gicp on {np.median([len(crop) for crop in crops]):,.0f} cropped points"

    def measure(work, method, make, inputs):
        extract = sellion.Recognizer(method).extract
        own, theirs = beside((lambda given: attempt(extract, make(given)), inputs), (icp, crops), rounds=5)
        report(work, own, peer, theirs)

    arrays = [scan.points * np.float32(millimetres(scan.unit)) for scan in scans]
    for method in ("default", "histogram", "pca"):
        measure(f"(H, W, 3) array to template, `{method}`", method, sellion.Scan, arrays)
    rooms = [sellion.read(path) for path in exam(folder, "camera")]
    images = [np.nan_to_num(room.depth).astype(np.uint16) for room in rooms]
    from_depth = partial(sellion.Scan.from_depth, camera=rooms[0].camera)
    measure("16-bit depth image with a room and a face", "default", from_depth, images)
    measure("The same with nobody", "default", from_depth, [np.where(z < 1100, z.max(), z) for z in images])


def orientation(_):
    import open3d as o3d

    recognizer, pipelines = sellion.Recognizer(), o3d.pipelines.registration
    o3d.utility.random.seed(0)

    def described(points):
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points)).voxel_down_sample(5.0)
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(10.0, 30))
        return cloud, pipelines.compute_fpfh_feature(cloud, o3d.geometry.KDTreeSearchParamHybrid(25.0, 100))

    reference, features = described(recognizer.model.reference.vertices.astype(float))

    def align(scan):
        cloud, own = described(scan.points)
        checks = [
            pipelines.CorrespondenceCheckerBasedOnEdgeLength(0.9),
            pipelines.CorrespondenceCheckerBasedOnDistance(7.5),
        ]
        rough = pipelines.registration_ransac_based_on_feature_matching(
            reference, cloud, features, own, False, 7.5, checkers=checks
        )
        pipelines.registration_icp(
            reference, cloud, 5.0, rough.transformation, pipelines.TransformationEstimationPointToPlane()
        )

    scans = []
    for name in ("menpo.obj", "meshmonk.obj", "infinite.ply", "truedepth/fused.ply"):
        face = recognizer.register(sellion.read(SHARED / "scans" / name))
        scans.append(sellion.Scan(in_face_frame(face) @ rotation(RNG.normal(0, 2, 3)), face.scan.triangles))
    report(
        "Mesh or cloud in any orientation",
        timed(recognizer.extract, scans),
        "Open3D FPFH, RANSAC, ICP",
        timed(align, scans, 1),
    )


def correspondence(_):
    import meshmonk

    recognizer = sellion.Recognizer()
    scans = [sellion.read(SHARED / "scans" / name) for name in ("meshmonk.obj", "infinite.ply")]
    reference = shipped_atlas()

    def features(points, triangles):
        return np.c_[points, meshmonk.compute_normals(points.astype("f4"), triangles)].astype("f4")

    def register(scan):
        meshmonk.pyramid_register(
            floating_features=features(reference.vertices, reference.triangles),
            floating_faces=reference.triangles,
            target_features=features(in_face_frame(recognizer.register(scan)), scan.triangles),
            target_faces=scan.triangles,
        )

    own = timed(lambda scan: ((face := recognizer.register(scan)).mesh, face.landmarks), scans)
    report("Dense correspondence and landmarks", own, "meshmonk `pyramid_register`", timed(register, scans[:1], 1))


def reading(folder):
    import trimesh

    grid = sellion.read(exam(folder, "studio")[0]).points.reshape(-1, 3) * [0.1, -0.1, -0.1]
    lines = [" ".join(map(str, np.isfinite(grid[:, 2]).astype(int)))]
    lines += [" ".join(f"{value:.6f}" for value in axis) for axis in np.nan_to_num(grid, nan=-999999).T]
    path = folder / "02463d546.abs.gz"
    path.write_bytes(gzip.compress("\n".join(["480 rows", "640 columns", "pixels (flag X Y Z):", *lines, ""]).encode()))
    report(
        "Reading .abs.gz",
        timed(sellion.read, [path]),
        "`numpy.loadtxt`",
        timed(lambda p: np.loadtxt(p, skiprows=3), [path]),
    )
    for side in (100, 1000):
        mesh = trimesh.Trimesh(RNG.normal(0, 50, (side**2, 3)), grid_triangles(side, side), process=False)
        for suffix in ("ply", "obj"):
            mesh.export(path := folder / f"mesh.{suffix}")
            rounds = 20 if side == 100 else 3
            theirs = timed(lambda p: trimesh.load(p, process=False), [path], rounds)
            report(
                f"Reading {suffix.upper()}, {side**2:,} vertices",
                timed(sellion.read, [path], rounds),
                "trimesh",
                theirs,
            )


def search(folder):
    import faiss

    recognizer = sellion.Recognizer()
    method, paths = recognizer.method, exam(folder, "studio", 200) + exam(folder, "camera", 200)
    fits = list(run_all(lambda path: recognizer.register(sellion.read(path)).fit, paths))
    features, measures = np.array([fit.features for fit in fits]), np.array([fit.measures.vector for fit in fits])
    rows, first = method.encode_features(features, measures), np.s_[::6]
    # A million more people, whose fits vary as those of the first scans do. Each gets one scan's quality measures.
    mean = features[first].mean(0)
    root = np.linalg.cholesky(np.cov(features[first].T) + 1e-6 * np.eye(len(mean))).astype("f4")
    strangers = (mean + RNG.standard_normal((20_000, len(mean)), "f4") @ root.T for _ in range(50))
    crowd = np.concatenate([method.encode_features(some, RNG.choice(measures[first], len(some))) for some in strangers])
    enrolled = np.concatenate([rows[first][:100], rows[first][200:300]])  # the others' scans are strangers' searches
    crowd[: len(enrolled)] = enrolled
    index = Index(method, recognizer.thresholds)
    index.put(np.arange(len(crowd)), crowd)
    probes = np.delete(rows, first, 0)

    flat = faiss.IndexFlatIP(128)
    flat.add(RNG.standard_normal((10**6, 128), "f4"))
    queries = list(RNG.standard_normal((10, 1, 128), "f4"))
    own, theirs = beside((partial(index.search, count=5), probes[::50]), (partial(flat.search, k=5), queries), rounds=5)
    report("One search among 1 million", own, "FAISS `IndexFlatIP`", theirs)
    best = np.concatenate([method.scores(some, crowd).argmax(1) for some in np.array_split(probes, 20)])
    found = np.array([top in dict(index.search(probe, 5)) for probe, top in zip(probes, best, strict=True)])
    members = np.arange(len(probes)) // 500 % 2 == 0
    for kind, chosen in (("members", members), ("strangers", ~members)):
        print(f"The search held the exhaustive best match for {found[chosen].sum()} of {chosen.sum()} {kind}' probes.")


def pairs(folder):
    from scipy.spatial.distance import cdist

    scans = [sellion.read(path) for path in exam(folder, "studio")[:20]]
    for method, metric in (("default", "sqeuclidean"), ("histogram", "cityblock"), ("pca", "cosine")):
        recognizer = sellion.Recognizer(method)
        templates = ([recognizer.extract(scan) for scan in scans] * 201)[:4007]
        vectors = np.array([template.row for template in templates], float)
        own = timed(lambda t, scores=recognizer.scores: scores(t, t), [templates], 1)
        report(
            f"All pairs of 4,007, `{method}`", own, "`cdist`", timed(lambda v, m=metric: cdist(v, v, m), [vectors], 1)
        )


def cores(folder):
    recognizer, paths = sellion.Recognizer(), exam(folder, "studio", 60)

    def job(_):
        return list(run_anywhere(lambda path: recognizer.extract(sellion.read(path)), paths))

    one = timed(job, [0], 2)
    with pinned(sorted(ALL_CORES)[:2]):
        report(f"A folder of {len(paths)} scans on two cores", timed(job, [0], 2), "one core", one)


def commands(folder):
    def run(arguments, **environment):
        environment = os.environ | environment | {"PYTHONDONTWRITEBYTECODE": ""}  # pip compiles what it installs
        subprocess.run([sys.executable, "-m", "sellion", *arguments], env=environment, capture_output=True)

    compare = ["compare", SHARED / "scans/menpo.obj", SHARED / "scans/truedepth/fused.ply"]
    with pinned(ALL_CORES):
        print(f"--help: {timed(run, [['--help']]):.0f} ms; compare: {timed(run, [compare]):.0f} ms")
        start = time.perf_counter()
        run(compare, NUMBA_CACHE_DIR=str(folder / "empty cache"))
        print(f"compare with nothing compiled: {time.perf_counter() - start:.1f} s")


@contextmanager
def pinned(chosen):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, chosen)
    yield
    os.sched_setaffinity(0, before)


if __name__ == "__main__":
    groups = [extraction, orientation, correspondence, reading, search, pairs, cores, commands]
    print("| Work | Sellion, ms | Beside | ms | Times as fast |\n|---|---|---|---|---|")
    with TemporaryDirectory() as scratch, pinned([min(ALL_CORES)]):
        for group in groups:
            if group.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                group(Path(scratch))
