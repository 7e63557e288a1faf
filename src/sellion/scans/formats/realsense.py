"""Depth from the RealSense SDK: a recording played back, or a live camera."""

import atexit
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Full, Queue
from typing import Any

import numpy as np

from sellion.errors import ScanError, import_extra
from sellion.scans.camera import Calibration
from sellion.scans.formats.damage import decoding
from sellion.scans.formats.depth import Depth
from sellion.scans.units import parse_unit

_POLL_SECONDS, _SILENT_SECONDS = 0.1, 10


def played(path: Path) -> Iterator[Depth]:
    """Every frame, at the reader's pace."""
    rs = import_extra("pyrealsense2", "realsense")
    with decoding("RealSense"):
        context = rs.context()
        playback = context.load_device(str(path)).as_playback()
        playback.set_real_time(False)
        yield from _frames(rs, playback, lambda: playback.current_status() == rs.playback_status.stopped, waits=True)


def live() -> Iterator[Depth]:
    """The first camera that has depth. A reader that falls behind gets the latest frames."""
    rs = import_extra("pyrealsense2", "realsense")
    try:
        context = rs.context()
        device = next((device for device in context.query_devices() if _depth_streams(rs, device)), None)
        if device is None:
            raise ScanError("no RealSense camera is connected; plug one in, and check that this user may open it")
        yield from _frames(rs, device, lambda: False, waits=False)
    except RuntimeError as error:
        raise ScanError(f"the RealSense camera failed ({error}); close any other program that uses it") from error


def _depth_streams(rs: Any, device: Any) -> list[tuple[Any, Any]]:
    return [
        (sensor, profile)
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type() == rs.stream.depth and profile.format() == rs.format.z16
    ]


def _frames(rs: Any, device: Any, has_ended: Callable[[], bool], waits: bool) -> Iterator[Depth]:
    """The SDK's own frame queue holds the GIL while it is full, so the frames come through Python's."""
    if not (streams := _depth_streams(rs, device)):
        raise ScanError("it has no depth stream; record with the stereo module on")
    sensor, profile = max(streams, key=lambda stream: stream[1].is_default())
    calibration = Calibration.of(profile.as_video_stream_profile().get_intrinsics())
    waiting: Queue[tuple[np.ndarray, float]] = Queue(2)
    stopping = threading.Event()

    def arrived(frame: Any) -> None:
        depth = np.array(frame.get_data()), frame.as_depth_frame().get_units()
        while not stopping.is_set():
            with suppress(Full, Empty):
                if not waits and waiting.full():
                    waiting.get_nowait()
                return waiting.put(depth, timeout=_POLL_SECONDS)

    def stop() -> None:
        atexit.unregister(stop)
        if not stopping.is_set():
            stopping.set()
            sensor.stop()
            sensor.close()

    sensor.open(profile)
    try:
        sensor.start(arrived)
    except RuntimeError:
        sensor.close()
        raise
    atexit.register(stop)  # the SDK's thread must not call into an interpreter that is ending
    try:
        silent = 0.0
        while silent < _SILENT_SECONDS:
            ended = has_ended()  # asked first, since a last frame may come just before the end
            try:
                (image, step), silent = waiting.get(timeout=_POLL_SECONDS), 0
            except Empty:
                if ended:
                    return
                silent += _POLL_SECONDS
            else:
                step = step or sensor.get_option(rs.option.depth_units)  # older recordings state only this one
                yield Depth(image, calibration, unit=parse_unit(f"{step:.6g}"))
        raise ScanError(f"no frame has come for {_SILENT_SECONDS} seconds; check the camera's cable")
    finally:
        stop()
