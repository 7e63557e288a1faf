"""Triangles: drawing them into a depth buffer, making them from a grid, and their normals."""

import math
from functools import lru_cache

import numpy as np

from sellion.geometry.jit import kernel


def rasterize(pixels: np.ndarray, triangles: np.ndarray, image: np.ndarray, ceiling: float = math.inf) -> np.ndarray:
    """Draws triangles into a float32 `image`, keeping at each pixel the highest value below `ceiling`.

    `pixels` is (V, 3): column, row, and the value to interpolate. NaN in the image is empty.
    """
    _rasterize(np.ascontiguousarray(pixels, np.float32), triangles, image, np.float32(ceiling))
    return image


@kernel
def _rasterize(pixels: np.ndarray, triangles: np.ndarray, image: np.ndarray, ceiling: np.float32) -> None:
    zero, lowest, highest = np.float32(0), np.float32(-1e-4), np.float32(1.0001)
    last_row, last_column = np.float32(image.shape[0] - 1), np.float32(image.shape[1] - 1)
    for t in range(len(triangles)):
        a, b, c = np.uint32(triangles[t, 0]), np.uint32(triangles[t, 1]), np.uint32(triangles[t, 2])
        ax, bx, cx = pixels[a, 0], pixels[b, 0], pixels[c, 0]
        ay, by, cy = pixels[a, 1], pixels[b, 1], pixels[c, 1]
        area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay)
        left, right = np.ceil(max(min(ax, bx, cx), zero)), min(max(ax, bx, cx), last_column)
        low, high = np.ceil(max(min(ay, by, cy), zero)), min(max(ay, by, cy), last_row)
        if not ((abs(area) > 1e-9) & (left <= right) & (low <= high)):
            continue
        ux, uy, vx, vy = (cy - ay) / area, (ax - cx) / area, (ay - by) / area, (bx - ax) / area
        base, to_b, to_c = pixels[a, 2], pixels[b, 2] - pixels[a, 2], pixels[c, 2] - pixels[a, 2]
        for y in range(np.uint32(low), np.uint32(high) + np.uint32(1)):
            up = np.float32(y) - ay
            for x in range(np.uint32(left), np.uint32(right) + np.uint32(1)):
                # No branch: whether a pixel is inside is too hard to predict.
                u, v = (np.float32(x) - ax) * ux + up * uy, (np.float32(x) - ax) * vx + up * vy
                value, old = base + u * to_b + v * to_c, image[y, x]
                drawn = (u >= lowest) & (v >= lowest) & (u + v <= highest) & (value < ceiling) & (not value <= old)
                image[y, x] = value if drawn else old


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
        a, b, c = np.uint32(triangles[t, 0]), np.uint32(triangles[t, 1]), np.uint32(triangles[t, 2])
        ux, uy, uz = vertices[b, 0] - vertices[a, 0], vertices[b, 1] - vertices[a, 1], vertices[b, 2] - vertices[a, 2]
        vx, vy, vz = vertices[c, 0] - vertices[a, 0], vertices[c, 1] - vertices[a, 1], vertices[c, 2] - vertices[a, 2]
        for i in (a, b, c):
            normals[i, 0] += uy * vz - uz * vy
            normals[i, 1] += uz * vx - ux * vz
            normals[i, 2] += ux * vy - uy * vx
    for j in range(len(normals)):
        x, y, z = normals[j, 0], normals[j, 1], normals[j, 2]
        scale = np.float32(1) / (np.sqrt(x * x + y * y + z * z) + np.float32(1e-12))
        normals[j, 0], normals[j, 1], normals[j, 2] = x * scale, y * scale, z * scale
    return normals
