"""Lens models against their makers' own code, and every form of calibration."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from sellion import Camera, Scan, ScanError, read
from sellion.scans.calibration import load_calibration
from sellion.scans.writing import write_depth

K = np.array([[504.0, 0, 330.5], [0, 505, 245.25], [0, 0, 1]])
RATIONAL = (0.548, -0.021, 2e-3, -7e-4, -0.0027, 0.8897, 0.0861, -0.0139)
PIXELS = np.random.default_rng(0).integers([0, 0], [640, 480], (300, 2))


def seen_at(camera, **options):
    scan = Scan.from_depth(np.full((480, 640), 500), camera, **options)
    return scan.points[PIXELS[:, 1], PIXELS[:, 0]].astype(float)


@pytest.mark.parametrize("lens", [(-0.33, 0.1), (0.09, -0.27, 0.01, -0.004, 0.095), RATIONAL])
def test_opencvs_model(lens):
    camera = Camera(504, 505, 330.5, 245.25, lens)
    points = seen_at(camera)
    projected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), K, np.array(camera.distortion))[0][:, 0]
    assert np.abs(projected - PIXELS).max() < 0.03
    assert np.allclose(camera.pixels_of(points), projected)
    flipped = Scan.from_depth(np.full((480, 640), 500), camera, mirrored=True).points[:, ::-1]
    assert np.allclose(flipped[PIXELS[:, 1], PIXELS[:, 0]] * [-1, 1, 1], points, atol=0.03)


def test_opencvs_fisheye():
    lens = np.array([-0.01, 0.04, -0.03, 0.006])
    points = seen_at(Camera(504, 505, 330.5, 245.25, lens, "equidistant"))
    assert (
        np.abs(cv2.fisheye.projectPoints(points[None], np.zeros(3), np.zeros(3), K, lens)[0][0] - PIXELS).max() < 0.03
    )


@pytest.mark.parametrize("model", ["none", "brown_conrady", "inverse_brown_conrady", "kannala_brandt4", "ftheta"])
def test_realsenses_models(model):
    rs = pytest.importorskip("pyrealsense2", reason="the RealSense SDK has no wheel for this system")
    lens = rs.intrinsics()
    lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 640, 480, 504, 505, 330.5, 245.25
    lens.model, lens.coeffs = (
        getattr(rs.distortion, model),
        [0.14 * (model != "none"), *[0.01 * (model != "none")] * 3, 0],
    )
    if model == "ftheta":
        with pytest.raises(ScanError, match="can't be corrected"):
            seen_at(lens)
    else:
        projected = [rs.rs2_project_point_to_pixel(lens, point) for point in seen_at(lens).tolist()]
        assert np.abs(projected - PIXELS).max() < 0.03


def test_pixels_beyond_a_lenss_fold_are_missing():
    points = Scan.from_depth(np.full((480, 640), 500), Camera(300, 300, 320, 240, (-0.4,))).points
    assert np.isnan(points[0, 0]).all() and np.isfinite(points[240, 200:440]).all()


def test_a_model_that_cannot_be_corrected_is_refused():
    for lens in [{"distortion": [0.1] * 12}, {"distortion": [0.1], "model": "omni"}, {"distortion": [np.nan]}]:
        with pytest.raises(ScanError, match="can't be corrected"):
            Camera(500, 500, 320, 240, **lens)


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json"])
@pytest.mark.parametrize("names", [("cameraMatrix", "distCoeffs"), ("camera_matrix", "distortion_coefficients")])
def test_files_that_opencv_wrote(tmp_path, suffix, names):
    file = cv2.FileStorage(str(path := tmp_path / f"lens{suffix}"), cv2.FILE_STORAGE_WRITE)
    for name, value in zip(names, (K, np.array([RATIONAL])), strict=True):
        file.write(name, value)
    file.release()
    assert load_calibration(path, (640, 480)).camera == Camera(504, 505, 330.5, 245.25, RATIONAL)


def test_matrices_and_objects(tmp_path):
    np.savetxt(tmp_path / "K.txt", K)
    sdk = SimpleNamespace(fx=504, fy=505, cx=330.5, cy=245.25)
    for source in (K, K.T, K.tolist(), sdk, SimpleNamespace(intrinsic_matrix=K), tmp_path / "K.txt"):
        assert load_calibration(source, (640, 480)).camera == Camera(504, 505, 330.5, 245.25)


def test_azure_kinects_json_for_each_depth_mode(tmp_path):
    values = [0.5, 0.52, 0.49, 0.495, 0.548, -0.021, -0.0027, 0.8897, 0.0861, -0.0139, 0, 0, -7e-4, 2e-3]
    lens = {"ModelParameters": values, "ModelType": "CALIBRATION_LensDistortionModelBrownConrady"}
    cameras = [{"Location": f"CALIBRATION_CameraLocation{at}", "Intrinsics": lens} for at in ("PV0", "D0")]
    (path := tmp_path / "k4a.json").write_text(json.dumps({"CalibrationInformation": {"Cameras": cameras}}))
    assert load_calibration(path, (640, 576)).camera == Camera(501.76, 506.88, 319.5, 0.52 * 1024 - 180.5, RATIONAL)
    assert load_calibration(path, (512, 512)).camera.cx == 255.5
    with pytest.raises(ScanError, match="no depth mode of 1280 x 720"):
        load_calibration(path, (1280, 720))


def test_ros_region_binning_and_projection(tmp_path):
    info = {
        "width": 640,
        "height": 480,
        "K": K.ravel().tolist(),
        "D": [-0.2, 0, 0, 0, 0],
        "binning_x": 2,
        "binning_y": 2,
    }
    info |= {"P": [450, 0, 320, 0, 0, 450, 240, 0, 0, 0, 1, 0], "distortion_model": "plumb_bob"}
    info |= {"roi": {"x_offset": 80, "y_offset": 60, "width": 400, "height": 200, "do_rectify": False}}
    write_depth(image := tmp_path / "0.png", np.full((100, 200), 500, np.uint16))
    raw, rectified = Camera(252, 252.5, 125.25, 92.625, [-0.2]), Camera(225, 225, 120, 90)
    for stated, camera in [({}, raw), ({"rectified": False}, raw), ({"rectified": True}, rectified)]:
        (tmp_path / "intrinsics.json").write_text(json.dumps(info | stated))
        scan = read(image)
        assert scan.camera == camera and (scan.alternative and scan.alternative.camera) == (
            None if stated else rectified
        )


@pytest.mark.parametrize(
    ("fields", "distortion"),
    [
        ({"dist_coefs": [[0.1, 0, 0, 0.2]]}, (0.1, 0, 0, 0.2)),
        ({"distortion": {"k1": 0.1, "p2": 0.2}, "distance": [3]}, (0.1, 0, 0, 0.2)),
        ({"model": 4, "coeffs": [0.1]}, (0.1,)),
        ({"distortion": "none", "roi": [0, 0, 600, 400]}, ()),
    ],
)
def test_distortion_is_not_dropped_for_its_spelling(tmp_path, fields, distortion):
    (tmp_path / "a.json").write_text(json.dumps({"K": K.tolist()} | fields))
    assert load_calibration(tmp_path / "a.json", (640, 480)).camera == Camera(504, 505, 330.5, 245.25, distortion)
