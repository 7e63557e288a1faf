"""Triangles: drawing them into a depth buffer, making them from a grid, and their normals."""

import math
from functools import lru_cache

import numpy as np

from sellion.geometry.jit import kernel


def rasterize(pixels: np.ndarray, triangles: np.ndarray, image: np.ndarray, ceiling: float = math.inf) -> np.ndarray:
    """Draws triangles into a float32 `image`, keeping at each pixel the highest value below `ceiling`.

    `pixels` is (V, 3): column, row, and the value to interpolate. NaN in the image is empty.
    """
    _rasterize(np.ascontiguousarray(pixels, np.float32), triangles, image, ceiling)
    return image


@kernel
def _rasterize(pixels: np.ndarray, triangles: np.ndarray, image: np.ndarray, ceiling: float) -> None:
    rows, columns = image.shape
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        ax, bx, cx = pixels[a, 0], pixels[b, 0], pixels[c, 0]
        ay, by, cy = pixels[a, 1], pixels[b, 1], pixels[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        left, right = max(min(ax, bx, cx), 0.0), min(max(ax, bx, cx), columns - 1.0)
        low, high = max(min(ay, by, cy), 0.0), min(max(ay, by, cy), rows - 1.0)
        if not (abs(area) > 1e-9 and left <= right and low <= high):
            continue
        for y in range(math.ceil(low), int(high) + 1):
            for x in range(math.ceil(left), int(right) + 1):
                u = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area
                v = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area
                if u >= -1e-4 and v >= -1e-4 and u + v <= 1.0001:
                    value = pixels[a, 2] + u * (pixels[b, 2] - pixels[a, 2]) + v * (pixels[c, 2] - pixels[a, 2])
                    if value < ceiling and not value <= image[y, x]:
                        image[y, x] = value


@lru_cache(16)
def grid_triangles(rows: int, columns: int) -> np.ndarray:
    """(F, 3) triangles over a row-major grid, anticlockwise when rows run upwards."""
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    return np.stack([a, b, c, b, d, c], -1).reshape(-1, 3)


@kernel
def vertex_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """(V, 3) unit normals of float32 vertices, weighted by the area of the triangles around each."""
    normals = np.zeros((len(vertices), 3), np.float32)
    for t in range(len(triangles)):
        a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            cross = (vertices[b, i] - vertices[a, i]) * (vertices[c, j] - vertices[a, j])
            cross -= (vertices[b, j] - vertices[a, j]) * (vertices[c, i] - vertices[a, i])
            normals[a, k] += cross
            normals[b, k] += cross
            normals[c, k] += cross
    for i in range(len(normals)):
        length = math.sqrt(normals[i, 0] ** 2 + normals[i, 1] ** 2 + normals[i, 2] ** 2) + 1e-12
        for k in range(3):
            normals[i, k] /= length
    return normals
