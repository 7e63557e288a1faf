"""Shaded pictures of faces, drawn with the product's own rasteriser."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from sellion.geometry.heightmap import HeightMap
from sellion.geometry.rigid import apply, transform, turn
from sellion.registration.face import Face
from sellion.scans.scan import Scan

_PAPER = (246, 246, 244)
_SKIN = np.array([222, 208, 196])
_CANVAS = HeightMap.empty(-90, -105, 0.5, (400, 360))
_WHOLE = HeightMap.empty(-99, -108, 0.55, (400, 360))  # with room for the template
_MEASURED, _FILLED = np.array([150, 200, 240]), np.array([245, 150, 50])


def face_picture(face: Face, width: int = 360) -> Image.Image:
    """The measured surface from the front, with the landmarks."""
    picture = _shaded(_CANVAS.drawn(*face.fit.surface.heights.mesh(), face.face_from_surface))
    pen = ImageDraw.Draw(picture)
    for x, y, _ in apply(face.face_from_surface, face.surface_landmarks):
        centre = (x - _CANVAS.left) / _CANVAS.pitch, picture.height - (y - _CANVAS.bottom) / _CANVAS.pitch
        pen.circle(centre, 4, fill=(0, 114, 178), outline="white")
    return _resized(picture, width)


def mesh_picture(vertices: np.ndarray, triangles: np.ndarray, yaw: float = 0, width: int = 360) -> Image.Image:
    """A mesh in the face frame."""
    return _resized(_shaded(_WHOLE.drawn(vertices, triangles, _turned(yaw))), width)


def scan_picture(scan: Scan, width: int = 360) -> Image.Image:
    """Whatever a scan holds, nearer parts lighter: for scans in which no face was found."""
    if scan.points.ndim == 3:
        nearness = scan.points[..., 2] * (-1 if scan.camera else 1)
    else:
        points = scan.points[np.isfinite(scan.points).all(1)]
        nearness = np.full((128, 128), np.nan)
        if len(points):
            cells = ((points - points.min(0))[:, :2] * (127 / (np.ptp(points[:, :2], axis=0).max() or 1))).astype(int)
            np.fmax.at(nearness, (127 - cells[:, 1], cells[:, 0]), points[:, 2])
    seen = np.isfinite(nearness)
    levels = np.quantile(nearness[seen], np.linspace(0, 1, 32)) if seen.any() else np.arange(32)
    grey = np.where(seen, np.interp(nearness, levels, np.linspace(30, 225, 32)), _PAPER[0])
    return _resized(Image.fromarray(grey.astype(np.uint8)).convert("RGB"), width)


def difference_picture(
    vertices: np.ndarray,
    triangles: np.ndarray,
    values_mm: np.ndarray,
    limit_mm: float,
    yaw: float = 0,
    width: int = 360,
) -> Image.Image:
    """A whole face, red where its vertices' values are positive and blue where negative, fully so at `limit_mm`."""
    surface, values = _painted(vertices, triangles, values_mm, yaw)
    share = values[..., None] / limit_mm
    tint = np.where(share > 0, [213, 60, 40], [30, 100, 200])
    return _resized(
        _shaded(surface, np.where(np.isnan(share), 150, 245 + (tint - 245) * np.minimum(np.abs(share), 1))), width
    )


def registration_picture(face: Face, width: int = 360) -> Image.Image:
    """The mesh over its scan, from the front with its landmarks and from the side. Orange is filled in."""
    mesh, scan, picture = face.mesh, face.scan, Image.new("RGB", (2 * _WHOLE.z.shape[1], _WHOLE.z.shape[0]))
    if scan.triangles is None:
        points, triangles, face_from_points = *face.fit.surface.heights.mesh(), face.face_from_surface
    else:
        points, triangles, face_from_points = scan.points.reshape(-1, 3), scan.triangles, face.pose.face_from_scan
    for place, yaw in enumerate((0, -75)):
        own, measured = _painted(mesh.vertices, mesh.triangles, mesh.measured, yaw)
        behind = _WHOLE.drawn(points, triangles, _turned(yaw) @ face_from_points, 80).z
        shown = own.z > np.nan_to_num(behind, nan=-np.inf) - 2
        colours = np.where(shown[..., None], np.where(measured[..., None] > 0.5, _MEASURED, _FILLED), _SKIN)
        picture.paste(_shaded(replace(own, z=np.where(shown, own.z, behind)), colours), (place * own.z.shape[1], 0))
    pen = ImageDraw.Draw(picture)
    for name, (x, y, _) in mesh.landmarks.items():
        centre = (x - _WHOLE.left) / _WHOLE.pitch, picture.height - (y - _WHOLE.bottom) / _WHOLE.pitch
        pen.circle(centre, 3, "darkorange" if name in mesh.filled_landmarks else "navy")
    return _resized(picture, width)


def sheet(tiles: Sequence[tuple[Image.Image, str]], columns: int) -> Image.Image:
    """Pictures in rows, each over its caption."""
    width, height = max(tile.width for tile, _ in tiles), max(tile.height for tile, _ in tiles)
    size, columns = max(width // 20, 11), min(columns, len(tiles))
    row_height = height + 3 * size
    page = Image.new("RGB", (columns * width, -(-len(tiles) // columns) * row_height), _PAPER)
    pen = ImageDraw.Draw(page)
    for index, (tile, caption) in enumerate(tiles):
        left, top = index % columns * width, index // columns * row_height
        page.paste(tile, (left, top))
        pen.multiline_text(
            (left + width / 2, top + height), caption, "black", anchor="ma", align="center", font_size=size
        )
    return page


def save_picture(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    signature = PngInfo()
    signature.add_text("Software", "Sellion")
    picture.save(path, "PNG", pnginfo=signature, compress_level=3)


def is_own_picture(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Software\0Sellion" in file.read(200)


def png_bytes(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _turned(yaw: float) -> np.ndarray:
    pivot = np.array([0, 0, -55.0])
    return transform(turn(yaw), pivot - turn(yaw) @ pivot)


def _painted(
    vertices: np.ndarray, triangles: np.ndarray, values: np.ndarray, yaw: float
) -> tuple[HeightMap, np.ndarray]:
    """The surface as seen, and at each pixel the value of the vertices there."""
    turned = apply(_turned(yaw), vertices)
    surface = _WHOLE.drawn(turned, triangles, np.eye(4))
    # The depth buffer holds one number, so the value is drawn as a small change of depth, which keeps what is in front.
    step = 0.02 / max(np.nanmax(np.abs(values.astype(float)), initial=0), 1e-9)
    layers = (np.nan_to_num(values.astype(float)) * step, np.isnan(values.astype(float)) * 0.02)
    painted, missing = (
        _WHOLE.drawn(turned + np.outer(each, [0, 0, 1]), triangles, np.eye(4)).z - surface.z for each in layers
    )
    return surface, np.where(missing > 0.01, np.nan, painted / step)


def _shaded(image: HeightMap, colours: np.ndarray = _SKIN) -> Image.Image:
    rise, run = np.gradient(image.smoothed().smoothed().z, image.pitch)
    light = (0.25 + 0.75 * ((0.86 + 0.35 * run - 0.37 * rise) / np.sqrt(1 + run**2 + rise**2)).clip(0))[..., None]
    return Image.fromarray(np.where(np.isnan(light), _PAPER, light * colours).clip(0, 255).astype(np.uint8)[::-1])


def _resized(picture: Image.Image, width: int) -> Image.Image:
    return picture.resize((width, max(picture.height * width // picture.width, 1)))
