"""A command's first run: says why it pauses, and has a second core compile some kernels before they are reached."""

import atexit
import gc
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from sellion.cli.output import note


@cache
def watch_compiling() -> None:
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            _on_first_kernel()

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Listener())


@cache
def _on_first_kernel() -> None:
    from sellion.batch import cores
    from sellion.geometry.jit import is_cache_new

    note("compiling for this machine; each part is compiled only once")
    gc.set_threshold(50_000)  # the compiler makes millions of small objects
    # Numba saves a kernel's index before its code, so beside older code a second writer could make that be read.
    if cores() > 1 and is_cache_new():
        with suppress(OSError):
            silent = subprocess.DEVNULL
            helper = subprocess.Popen([sys.executable, "-m", __name__], stdin=silent, stdout=silent, stderr=silent)
            threading.Thread(target=helper.wait, daemon=True).start()
            atexit.register(helper.kill)


def _compile_later_kernels() -> None:
    """Each has only one signature: numba's cache can mix up two that are saved at the same moment."""
    import numpy as np

    from sellion.geometry import heightmap, icp, raster, resample
    from sellion.recognizer import Recognizer

    recognizer = Recognizer()
    method, face = recognizer.method, recognizer.model.deformable
    z = resample.resample(np.zeros((1, 3), np.float32), (8, 8), 1.5, 2.0)[0]
    heightmap.HeightMap(z, 1.5, 0.0, 0.0).smoothed().heights(face.mean)
    normals = raster.vertex_normals(face.mean, face.triangles)
    icp.equations(face.mean, normals, face.modes, 1, face.residual_mm, face.residual_mm)
    rows = np.zeros((1, method.width), np.int16)
    method.scores(rows, rows)


if __name__ == "__main__":
    _compile_later_kernels()
