import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from sellion.geometry.cells import Cells
from sellion.geometry.closest import TriangleGrid
from sellion.geometry.heightmap import HeightMap
from sellion.geometry.mending import mend, neighbours
from sellion.geometry.pca import principal_axes
from sellion.geometry.raster import grid_triangles, vertex_normals
from sellion.geometry.resample import resample
from sellion.geometry.rigid import apply, procrustes, rotation, transform
from sellion.geometry.selection import select
from sellion.methods import distances

seeds = given(st.integers(0, 2**32))
quick = settings(max_examples=20, derandomize=True, deadline=None)


def dome(radius=40.0):
    grid = HeightMap.empty(-25, -25, 0.5, (101, 101))
    grid.z[:] = np.sqrt(radius**2 - grid.x**2 - grid.y[:, None] ** 2)
    return grid


@quick
@seeds
def test_a_planted_pose_and_size_are_recovered(seed):
    rng = np.random.default_rng(seed)
    vector, points = rng.normal(size=3), rng.normal(size=(8, 3))
    assert np.allclose(rotation(vector), Rotation.from_rotvec(vector).as_matrix())
    planted = transform(rotation(vector), rng.normal(size=3))
    assert np.allclose(procrustes(points, apply(planted, points))[0], planted)
    assert procrustes(points, 1.7 * points)[1] == pytest.approx(1.7)


def test_a_mesh_is_drawn_with_its_front_layer():
    vertices, triangles = dome().mesh()
    both = np.concatenate([vertices - np.float32([0, 0, 9]), vertices])
    drawn = HeightMap.empty(-10, -10, 1, (21, 21)).drawn(
        both, np.concatenate([triangles, triangles + len(vertices)]), np.eye(4)
    )
    assert np.allclose(np.linalg.norm(drawn.points(), axis=1), 40, atol=0.01)


def test_searches_on_a_sphere_find_the_radial_point():
    rng = np.random.default_rng(0)
    directions = np.c_[rng.uniform(-0.4, 0.4, (200, 2)), np.ones(200)].astype(np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    points = directions * rng.uniform(36, 44, (200, 1)).astype(np.float32)
    assert np.abs(dome().along(points, directions) - 40 * directions).max() < 0.02
    assert np.abs(dome().nearest(points) - 40 * directions).max() < 0.15
    assert np.isnan(dome().along(points + np.float32([100, 0, 0]), directions)).all()


def test_normals_of_a_sphere_point_outwards():
    vertices, triangles = dome().mesh()
    assert (vertex_normals(vertices, triangles) * vertices / 40).sum(1).min() > 0.999


def test_smoothing_and_bridging_keep_a_plane():
    plane = HeightMap.empty(0, 0, 1, (30, 30))
    plane.z[:] = expected = 0.7 * plane.x + 0.2 * plane.y[:, None]
    plane.z[10:16, 8:20] = np.nan
    assert np.nanmax(np.abs(plane.smoothed().z - expected)) < 1e-4
    assert np.allclose(plane.bridged(8).z, expected, atol=1e-4)
    assert np.isnan(plane.bridged(4).z[12, 12])


@pytest.mark.parametrize("count", [300, 20_000])
def test_resampling_follows_the_front_surface_at_any_density(count):
    rng = np.random.default_rng(count)
    x, y = rng.uniform(0, 59, (2, count))

    def height(x, y):
        return -((x - 30) ** 2 + (y - 30) ** 2) / 90

    points = np.c_[x, y, height(x, y)]
    if count > 1000:
        points[:5, 2] += 15  # spikes
        points = np.concatenate([points, points[5:] - [0, 0, 50]])
    z, _ = resample(points.astype(np.float32), (60, 60), 1.5, 3.0)
    errors = np.abs(z - height(*np.mgrid[:60, :60][::-1]))[8:-8, 8:-8]
    assert np.isfinite(errors).mean() > 0.98
    assert np.nanquantile(errors, 0.99) < 0.1


def test_mending_fills_holes_and_replaces_strays():
    values = np.tile(np.float32([1, 2, 3]), (400, 1))
    values[[50, 51, 70, 71]], values[210] = np.nan, [1, 2, 9]
    mended, kept = mend(values, neighbours(grid_triangles(20, 20), 400), 1.5)
    assert np.allclose(mended, [1, 2, 3])
    assert np.flatnonzero(~kept).tolist() == [50, 51, 70, 71, 210]


def test_a_ball_bulges_outwards_and_a_plane_not_at_all():
    points = np.random.default_rng(0).normal(size=(40_000, 3)).astype(np.float32)
    ball = Cells.of(90 * points / np.linalg.norm(points, axis=1, keepdims=True))
    centres, _, axes = ball.bulges(52, 2.0)
    assert np.array_equal(centres, ball.centres)
    assert ((axes[:, 2] * ball.centres).sum(1) / np.linalg.norm(ball.centres, axis=1)).min() > 0.98
    assert Cells.of(points * np.float32([100, 100, 0])).bulges(52, 0.01)[0].size == 0


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_principal_axes_are_the_svds(shape):
    data = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    axes, spreads = principal_axes(data, 5)
    _, lengths, expected = np.linalg.svd(data)
    assert np.allclose(np.abs(axes @ expected[:5].T), np.eye(5), atol=1e-3)
    assert np.allclose(spreads, lengths[:5] / np.sqrt(len(data)), atol=1e-4)


@quick
@seeds
def test_distances_agree_with_scipy(seed):
    rng = np.random.default_rng(seed)
    a, b = (rng.integers(0, 32767, (rng.integers(1, 80), 37)).astype(np.int16) for _ in range(2))
    assert np.array_equal(distances.city_block(a, b), cdist(a, b, "cityblock"))
    assert np.allclose(distances.euclidean(a, b), cdist(a, b))
    assert np.allclose(distances.cosine(a, b), cdist(a, b, "cosine"), atol=1e-6)
    assert np.allclose(distances.cosine(a, b, centred=True), cdist(a, b, "correlation"), atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 300, 100_001, 100_353, 450_000])
@pytest.mark.parametrize("reach", [0.9, 9])
def test_every_point_in_a_box_is_selected_in_order(count, reach):
    points = np.random.default_rng(count).uniform(-1, 1, (count, 3)).astype(np.float32)
    chosen = select(points, np.eye(4), np.array([[-reach] * 3, [reach] * 3]))
    assert np.array_equal(chosen, points[(np.abs(points) <= np.float32(reach)).all(1)])


@pytest.mark.parametrize("longest_mm", [60, np.inf])
def test_long_triangles_beside_a_fine_mesh_change_no_closest_point(longest_mm):
    grid = HeightMap.empty(-50, -50, 0.25, (401, 401))
    grid.z[:] = 0
    vertices, triangles = grid.mesh()
    vertices = np.vstack([vertices, [[-90, -90, -95], [90, -90, -30], [-90, 90, -30]]])
    triangles = np.vstack([triangles, np.tile(len(vertices) - 1 - np.arange(3, dtype=np.int32), (9000, 1))])
    points = np.random.default_rng(0).uniform([-45, -45, -2], [45, 45, 2], (50, 3)).astype(np.float32)
    closest = TriangleGrid(vertices, triangles, np.array([[-100.0] * 3, [100] * 3]), float(longest_mm))
    assert closest(points, 3) == pytest.approx(points * [1, 1, 0], abs=1e-3)
