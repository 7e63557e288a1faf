"""Saves a mesh or a depth image in each format, with another library wherever one writes it."""

import gzip
import struct

import numpy as np
import OpenEXR
import pypcd4
import tifffile
import trimesh
from PIL import Image

CAMERA = (50.0, 52.0, 19.5, 11.0)


def sheet(rows=4, columns=5, seed=0):
    """A rough sheet whose coordinates float32 and short decimals both hold exactly."""
    points = np.random.default_rng(seed).integers(-4000, 4000, (rows * columns, 3)) / 8
    corner = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    return points, (corner[:, None] + np.array([[0, 1, columns], [1, columns + 1, columns]])).reshape(-1, 3)


def depth_image(height=24, width=40):
    rows, columns = np.indices((height, width))
    depth = (700 + 3 * rows + 2 * columns + rows * columns % 5).astype(np.uint16)
    depth[2:4, 5:9] = 0
    return depth


def rows_of(array, before="", between=" ", after="\n"):
    return "".join(before + between.join(map(repr, row)) + after for row in np.asarray(array).tolist())


def _trimesh(**options):
    def save(path, points, triangles):
        trimesh.Trimesh(points, triangles, process=False).export(path, **options)

    return save


def _pcd(encoding):
    def save(path, points, triangles):
        pypcd4.PointCloud.from_xyzi_points(np.c_[points, points[:, 0]]).save(path, encoding)

    return save


def vrml(points, triangles, version=2, transform=""):
    listed, faces = rows_of(points, after=",\n"), rows_of(triangles, between=", ", after=", -1,\n")
    if version == 1:
        return (
            f"#VRML V1.0 ascii\nSeparator {{ Transform {{ {transform} }} Group {{ Coordinate3 {{ point [\n{listed}] }}"
            f"\nIndexedFaceSet {{ coordIndex [\n{faces}] }} }} }}\n"
        )
    return (
        '#VRML V2.0 utf8\nViewpoint { position 0 0 9 description "a { point [" }\nTransform { children [ Shape {\n'
        'appearance Appearance { texture ImageTexture { url "face#1.bmp" } }\ngeometry IndexedFaceSet {\n'
        f"texCoord TextureCoordinate {{ point [ 0 0, 1 1, 0 1 ] }} coordIndex [{faces}]\n"
        f"coord DEF face Coordinate{{ point [ # ] 1 2 3\n{listed}# 4 5\n] }} color Color {{ color [ 1 0 0 ] }}\n"
        f"}} }} ] {transform} }}\n"
    )


MESHES = {
    "binary.ply": _trimesh(),
    "ascii.ply": _trimesh(encoding="ascii"),
    "mesh.obj": _trimesh(),
    "binary.stl": _trimesh(),
    "ascii.stl": _trimesh(file_type="stl_ascii"),
    "mesh.off": _trimesh(),
    "mesh.glb": _trimesh(),
    "beside.gltf": _trimesh(),
    "embedded.gltf": _trimesh(embed_buffers=True),
    "mesh.npz": lambda path, points, triangles: np.savez_compressed(path, vertices=points, faces=triangles),
    "one.wrl": lambda path, points, triangles: path.write_text(vrml(points, triangles, 1)),
    "two.wrl": lambda path, points, triangles: path.write_text(vrml(points, triangles, 2)),
}
CLOUDS = {
    "ascii.pcd": _pcd(pypcd4.Encoding.ASCII),
    "binary.pcd": _pcd(pypcd4.Encoding.BINARY),
    "packed.pcd": _pcd(pypcd4.Encoding.BINARY_COMPRESSED),
    "points.xyz": lambda path, points, _: np.savetxt(path, points),
    "points.csv": lambda path, points, _: path.write_text("x,y,z\n" + rows_of(points, between=",")),
    "points.npy": lambda path, points, _: np.save(path, points),
}


def save_abs(path, grid):
    seen = ~np.isnan(grid[..., 2].ravel())
    content = f"{grid.shape[0]} rows\n{grid.shape[1]} columns\npixels (flag X Y Z):\n"
    content += "".join(f"{flag:d} " for flag in seen) + "\n"
    for plane in np.nan_to_num(grid, nan=-999999).reshape(-1, 3).T:
        content += "".join(f"{value:.6f} " for value in plane) + "\n"
    path.write_bytes(gzip.compress(content.encode(), 6, mtime=0) if path.suffix == ".gz" else content.encode())


def save_bnt(path, grid):
    planes = np.dstack([np.nan_to_num(grid, nan=-1e9), np.ones((*grid.shape[:2], 2))])[::-1].transpose(2, 0, 1)
    path.write_bytes(struct.pack("<HHdH5sI", *grid.shape[:2], -1e9, 5, b"a.png", planes.size) + planes.tobytes())


GRIDS = {
    "grid.abs": save_abs,
    "grid.abs.gz": save_abs,
    "grid.bnt": save_bnt,
}


def save_raw(path, depth):
    depth.astype("<u2").tofile(path)
    fields = {"Type": "Depth", "Format": "Z16", "Resolution x": depth.shape[1], "Resolution y": len(depth)}
    fields |= dict(zip(["Fx", "Fy", "PPx", "PPy"], CAMERA, strict=True))
    content = "Frame Info: \n" + "".join(f"{key},{value}\n" for key, value in fields.items())
    path.with_name(f"{path.stem}_metadata.csv").write_text(content)


def _exr(channels):
    def save(path, depth):
        OpenEXR.File({"type": OpenEXR.scanlineimage}, {name: depth.astype("f4") for name in channels}).write(str(path))

    return save


DEPTHS = {
    "depth.png": lambda path, depth: Image.fromarray(depth).save(path),
    "half.tif": lambda path, depth: tifffile.imwrite(path, depth.astype("f2")),
    "double.tiff": lambda path, depth: tifffile.imwrite(path, depth.astype(">f8"), compression="zlib"),
    "lzw.tif": lambda path, depth: Image.fromarray(depth.astype("f4")).save(path, compression="tiff_lzw"),
    "one.exr": _exr("R"),
    "grey.exr": _exr("RGB"),
    "depth.npy": np.save,
    "depth.npz": lambda path, depth: np.savez(path, depth=depth, stamp=3),
    "depth.csv": lambda path, depth: np.savetxt(path, depth, "%d", ","),
    "shot_Depth.raw": save_raw,
}


def save_sample(path):
    """A small, valid file of the kind that the name stands for."""
    points, triangles = sheet()
    if path.name in DEPTHS:
        DEPTHS[path.name](path, depth_image())
    elif path.name in GRIDS:
        GRIDS[path.name](path, points.reshape(4, 5, 3))
    else:
        (MESHES | CLOUDS)[path.name](path, points, triangles)
    return path
