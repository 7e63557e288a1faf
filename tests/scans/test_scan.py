from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sellion import Camera, Scan, ScanError

POINTS = np.arange(12.0).reshape(4, 3)


def test_a_scan_owns_writable_contiguous_arrays():
    points, triangles = np.asfortranarray(POINTS), np.array([[0, 1, 2]], np.int32)
    scan = Scan(points, triangles)
    points[:] = triangles[:] = 0
    assert_array_equal(scan.points, POINTS)
    assert scan.triangles.tolist() == [[0, 1, 2]]
    assert all(array.flags.c_contiguous and array.flags.writeable for array in (scan.points, scan.triangles))


def test_infinite_and_masked_points_are_missing():
    points = np.ma.array(POINTS.copy(), mask=POINTS == 4)
    points[0, 0] = np.inf
    scan = Scan(points, [])
    assert np.isnan(scan.points[:2]).all() and np.isfinite(scan.points[2:]).all()
    assert scan.triangles is None and points[0, 0] == np.inf


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ada.ply"], "sellion.read"),
        ([[[1, 2, 3], [4]]], "one length"),
        ([np.ones((8, 8))], "from_depth"),
        ([np.empty((0, 3))], "no points"),
        ([np.broadcast_to(1.0, (10**9, 3))], "limit"),
        ([POINTS, [[0, 1, 4]]], "out of range"),
        ([POINTS, [[0, 1, -1]]], "out of range"),
        ([POINTS, [[0, 1, 2**32]]], "out of range"),
        ([POINTS, [[0, 1, 1.5]]], "whole number"),
        ([POINTS, [[0, 1, 2, 3]]], "shape"),
        ([POINTS, None, "inch"], "not a unit"),
    ],
)
def test_bad_arrays_are_refused(arguments, cause):
    with pytest.raises(ScanError, match=cause):
        Scan(*arguments)


@pytest.mark.parametrize(
    "camera",
    [Camera(2, 4, 1, 0), np.array([2, 4, 1, 0]), SimpleNamespace(fx=4, fy=8, ppx=2, ppy=0, width=6, height=4)],
)
def test_depth_is_unprojected(camera):
    depth = np.array([[8, 0, -1], [np.inf, np.nan, 4]], np.float32)
    scan = Scan.from_depth(depth, camera, 0.001)
    assert scan.points[0, 0].tolist() == [-4, 0, 8] and scan.points[1, 2].tolist() == [2, 1, 4]
    assert np.isnan(scan.points).sum() == 12 and depth[0, 1] == 0
    assert (scan.unit, scan.camera) == ("mm", Camera(2, 4, 1, 0))


def test_mirrored_depth_negates_x_and_keeps_points_on_their_pixels():
    depth = np.arange(1, 13).reshape(3, 4)
    plain, mirrored = (Scan.from_depth(depth, (5, 5, 1.2, 1), mirrored=flag) for flag in (False, True))
    assert_allclose(mirrored.points[:, ::-1], plain.points * [-1, 1, 1], rtol=1e-6)
    x, _, z = mirrored.points[0].T
    assert_allclose(mirrored.camera.fx * x / z + mirrored.camera.cx, range(4), atol=1e-5)


def test_a_frame_with_no_reading_is_a_scan():
    assert np.isnan(Scan.from_depth(np.zeros((4, 4), np.uint16), (5, 5, 2, 2)).points).all()


@pytest.mark.parametrize("camera", [(0, 5, 2, 2), (5, 5, np.nan, 2), (5, 5, 2), "5522", None, ("a", 5, 2, 2)])
def test_bad_cameras_are_refused(camera):
    with pytest.raises(ScanError, match="fx"):
        Scan.from_depth(np.ones((4, 4)), camera)
