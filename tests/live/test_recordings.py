"""Each format is written by its maker's library, or by the one that its users have."""

import gc
import io
import json
import struct
import threading
import time
import zipfile
from types import SimpleNamespace

import lzfse
import numpy as np
import pytest
import tifffile
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import sellion
from sellion import Camera, ScanError
from sellion.scans.units import millimetres
from sellion.scans.writing import write_depth, write_intrinsics

CAMERA = Camera(50, 51, 19.5, 14.5)
DEPTHS = (500 + 10 * np.arange(12)[:, None, None] + np.indices((30, 40)).sum(0)).astype(np.uint16)


@pytest.fixture
def rs():
    return pytest.importorskip("pyrealsense2", reason="the RealSense SDK has no wheel for this system")


def assert_whole(source, atol=1e-3, **options):
    scans = list(sellion.frames(source, **options))
    assert {scan.camera for scan in scans} == {CAMERA}
    assert np.allclose([scan.points[..., 2] * millimetres(scan.unit) for scan in scans], DEPTHS, atol=atol)


def test_a_folder_in_the_order_of_its_names(tmp_path):
    write_intrinsics(tmp_path / "intrinsics.json", CAMERA, 40, 30, 4000)
    for number, depth in enumerate(DEPTHS):
        write_depth(tmp_path / f"frame{number}.png", 4 * depth)
    assert_whole(tmp_path)
    (tmp_path / "frame3.png").write_bytes(b"")
    frames = sellion.frames(tmp_path)
    assert len([next(frames) for _ in range(3)]) == 3
    with pytest.raises(ScanError, match=r"frame3\.png"):
        next(frames)


def test_arrays(tmp_path):
    assert_whole(DEPTHS, camera=CAMERA, unit="mm")
    assert_whole((depth / 1000 for depth in DEPTHS), camera=CAMERA, unit="m")
    for count in (3, 12):
        np.save(tmp_path / "door.npy", DEPTHS[:count].astype(np.float32))
        assert len(list(sellion.frames(tmp_path / "door.npy", camera=CAMERA))) == count
    for source, options, message in [(DEPTHS, {}, "calibration"), (DEPTHS[0], {"camera": CAMERA}, "shape")]:
        with pytest.raises(ScanError, match=message):
            next(sellion.frames(source, **options))


@pytest.mark.parametrize("writer", ["tifffile", "imagej", "truncated", "pillow"])
def test_a_tiff_of_many_pages_is_never_taken_for_its_first(tmp_path, writer):
    path = tmp_path / "door.tif"
    if writer == "pillow":
        first, *rest = map(Image.fromarray, DEPTHS)
        first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")
    else:
        tifffile.imwrite(path, DEPTHS, imagej=writer != "tifffile", truncate=writer == "truncated")
    assert_whole(path, camera=CAMERA, unit="mm")
    with pytest.raises(ScanError, match=r"sellion\.frames"):
        sellion.read(path, camera=CAMERA)


def test_a_short_stack_is_no_colour_picture_and_a_cut_one_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "door.tif", DEPTHS[:4], photometric="rgb", planarconfig="separate")
    assert len(list(sellion.frames(path, camera=CAMERA))) == 4
    tifffile.imwrite(path, DEPTHS)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(ScanError, match="cut off"):
        next(sellion.frames(path, camera=CAMERA))


@pytest.mark.parametrize("stated", [{}, {"dw": 40, "dh": 30, "perFrameIntrinsicCoeffs": [[150, 153, 58.5, 43.5]] * 12}])
def test_record3d(tmp_path, stated):
    focal = 1 if stated else 150
    with zipfile.ZipFile(tmp_path / "door.r3d", "w") as archive:
        archive.writestr(
            "metadata", json.dumps({"w": 120, "h": 90, "K": [focal, 0, 0, 0, 153, 0, 58.5, 43.5, 1]} | stated)
        )
        for number in sorted(range(12), key=str):
            archive.writestr(f"rgbd/{number}.depth", lzfse.compress((DEPTHS[number] / 1000).astype("<f4").tobytes()))
            archive.writestr(f"rgbd/{number}.jpg", b"")
    assert_whole(tmp_path / "door.r3d")
    with zipfile.ZipFile(tmp_path / "door.r3d", "a") as archive:
        archive.writestr("rgbd/12.depth", lzfse.compress(bytes(2**24)))
    with pytest.raises(ScanError, match="frame 12 is larger"):
        list(sellion.frames(tmp_path / "door.r3d"))


def write_bag(path, version, encoding, topics=("/camera/depth/image_raw",), **options):
    store = get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.LATEST)
    serialize = store.serialize_ros1 if version == 1 else store.serialize_cdr

    def made(name, *fields):
        return store.types[name.replace("/", "/msg/")](*fields)

    header = made("std_msgs/Header", *[0] * (version == 1), made("builtin_interfaces/Time", 0, 0), "depth")
    matrix, region = (
        np.array([50, 0, 19.5, 0, 51, 14.5, 0, 0, 1]),
        made("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )
    lens = "plumb_bob", np.zeros(5), matrix, np.eye(3).ravel(), np.c_[matrix.reshape(3, 3), np.zeros(3)].ravel()
    info = made("sensor_msgs/CameraInfo", header, 30, 40, *lens, 0, 0, region)

    def image(depth):
        if "compressed" in encoding:
            png, inverse = io.BytesIO(), encoding.startswith("32F")
            Image.fromarray(np.rint(2e4 / (depth / 1000) - 2000).astype(np.uint16) if inverse else depth).save(
                png, "PNG"
            )
            data = struct.pack("<i2f", 0, 2e4, -2000) + png.getvalue()
            return made("sensor_msgs/CompressedImage", header, encoding, np.frombuffer(data, np.uint8))
        rows = np.pad(depth / 1000 if encoding == "32FC1" else depth, [(0, 0), (0, 2)])
        rows = rows.astype("<f4" if encoding == "32FC1" else ">u2")
        fields = encoding, encoding != "32FC1", rows[0].nbytes, rows.view(np.uint8).ravel()
        return made("sensor_msgs/Image", header, 30, 40, *fields)

    streams = {"/camera/ir/image_raw": [image(depth // 2) for depth in DEPTHS]} if "compressed" not in encoding else {}
    for topic in topics:
        streams[topic + "/compressedDepth" * ("compressed" in encoding)] = list(map(image, DEPTHS))
        streams[topic.rpartition("/")[0] + "/camera_info"] = [info]
    with rosbag1.Writer(path) if version == 1 else rosbag2.Writer(path, version=9, **options) as bag:
        for topic, messages in streams.items():
            connection = bag.add_connection(topic, messages[0].__msgtype__, typestore=store)
            for number, message in enumerate(messages, 1):
                bag.write(connection, number, serialize(message, message.__msgtype__))
    return path


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1", "16UC1; compressedDepth png", "32FC1; compressedDepth"])
def test_ros_bags(tmp_path, encoding):
    assert_whole(write_bag(tmp_path / "one.bag", 1, encoding), atol=0.02)
    assert_whole(write_bag(tmp_path / "two", 2, encoding), atol=0.02)
    assert_whole(next((tmp_path / "two").glob("*.db3")), atol=0.02)
    assert_whole(write_bag(tmp_path / "three", 2, encoding, storage_plugin=rosbag2.StoragePlugin.MCAP), atol=0.02)


def test_of_two_cameras_in_a_bag_one_must_be_chosen(tmp_path):
    aligned = ["/camera/depth/image_rect_raw", "/camera/aligned_depth_to_color/image_raw"]
    assert_whole(write_bag(tmp_path / "one.bag", 1, "16UC1", aligned))
    bag = write_bag(tmp_path / "two.bag", 1, "16UC1", ["/left/depth/image_rect", "/right/depth/image"])
    with pytest.raises(ScanError, match="/left/depth/image_rect, /right/depth/image"):
        next(sellion.frames(bag))
    assert_whole(bag, topic="/right/depth/image")


@pytest.mark.parametrize("name", ["a.bag", "a.db3", "a.mcap", "a.r3d", "a.tif"])
def test_a_damaged_recording_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(ScanError, match=f"{name}.*damaged"):
        next(sellion.frames(tmp_path / name))


class SoftwareCamera:
    """The SDK's own stand-in for a camera, with steps of 0.25 mm."""

    def __init__(self, rs, camera, shape):
        lens, stream = rs.intrinsics(), rs.video_stream()
        lens.height, lens.width = stream.height, stream.width = shape
        lens.fx, lens.fy, lens.ppx, lens.ppy = camera.fx, camera.fy, camera.cx, camera.cy
        stream.type, stream.fmt, stream.fps, stream.bpp, stream.intrinsics = rs.stream.depth, rs.format.z16, 30, 2, lens
        self.rs, self.device = rs, rs.software_device()
        self.sensor = self.device.add_sensor("Stereo Module")
        self.profile = self.sensor.add_video_stream(stream)
        self.sensor.add_read_only_option(rs.option.depth_units, 0.00025)

    def show(self, number, depth):
        frame = self.rs.software_video_frame()
        frame.pixels, frame.stride, frame.bpp, frame.depth_units = 4 * depth, depth[0].nbytes, 2, 0.00025
        frame.timestamp, frame.frame_number, frame.profile = 33 * number, number, self.profile.as_video_stream_profile()
        self.sensor.on_video_frame(frame)

    def record(self, path, depths):
        recorder, queue = self.rs.recorder(str(path), self.device), self.rs.frame_queue(100)
        self.sensor.open(self.profile)
        self.sensor.start(queue)
        for number, depth in enumerate(depths):
            self.show(number, depth)
            queue.wait_for_frame()
        self.sensor.stop()
        self.sensor.close()
        del recorder


def test_a_realsense_recording_loses_no_frame_to_a_slow_reader(rs, tmp_path):
    SoftwareCamera(rs, CAMERA, (30, 40)).record(tmp_path / "door.db3", DEPTHS)
    gc.collect()
    assert_whole(tmp_path / "door.db3")
    frames = sellion.frames(tmp_path / "door.db3")
    assert next(frames).unit == 0.00025
    time.sleep(0.3)
    assert len(list(frames)) == 11
    next(frames := sellion.frames(tmp_path / "door.db3"))
    frames.close()


def test_watch_enrols_at_a_live_realsense(rs, doorway, sellion_command, monkeypatch, tmp_path):
    devices = []  # the SDK lists no software device, not even one that was added to its context
    monkeypatch.setattr(rs, "context", lambda: SimpleNamespace(query_devices=lambda: devices))
    command = "watch", "realsense", "--enroll", "Ada", "--gallery", tmp_path / "door.db", "--json"
    status, _, errors = sellion_command(*command)
    assert status == 2 and "no RealSense camera" in errors

    camera, done = SoftwareCamera(rs, doorway.camera, (300, 400)), threading.Event()
    devices.append(camera.device)
    depths = [doorway.depth(doorway.person(0, yaw=32 * np.sin(number / 3))) for number in range(19)]

    def run():
        for number in range(3000):
            if done.wait(0.03):
                return
            camera.show(number, depths[number % len(depths)])

    (thread := threading.Thread(target=run)).start()
    try:
        status, [line], errors = sellion_command(*command)
    finally:
        done.set()
        thread.join()
    assert (status, line["person"], line["stored"]) == (0, "Ada", 1) and "turn your head" in errors
