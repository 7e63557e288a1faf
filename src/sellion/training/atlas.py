"""Learns how the template varies, from simulated heads on which every vertex's true place is known."""

from collections.abc import Sequence

import numpy as np

from sellion.geometry.closest import barycentric
from sellion.geometry.pca import in_8_bits, principal_axes
from sellion.geometry.rigid import apply, procrustes
from sellion.model.atlas import Atlas
from sellion.simulation.people import People
from sellion.training.atlas_mesh import Layout, lay_out

_EXPRESSIVE = 0.12  # the share of faces


def train_atlas(sources: Sequence[People], seed: int, people: int = 1200, modes: int = 140) -> Atlas:
    layout, rng = lay_out(sources[0].heads), np.random.default_rng([seed, 9])
    shapes = np.concatenate([_shapes(layout, source, rng, people // len(sources)) for source in sources])
    shapes = np.concatenate([shapes, shapes[:, layout.mirror] * np.array([-1, 1, 1], np.float32)])
    axes, spreads = principal_axes((shapes - layout.vertices).reshape(len(shapes), -1), modes)
    levels, steps = in_8_bits(axes)
    return Atlas(
        vertices=layout.vertices - layout.vertices[layout.landmarks["pronasale"]],
        triangles=layout.triangles,
        mirror=layout.mirror.astype(np.int32),
        landmark_names=np.array(list(layout.landmarks)),
        landmark_vertices=np.array(list(layout.landmarks.values()), np.int32),
        region_names=np.array(layout.region_names),
        regions=layout.regions,
        modes=levels.reshape(len(axes), -1, 3),
        mode_steps=steps[:, 0] * spreads,
    )


def _shapes(layout: Layout, source: People, rng: np.random.Generator, count: int) -> np.ndarray:
    """The template on each of some people, at its own size and pose. Each vertex moves with the skin under it."""
    heads, vertices = source.heads, layout.vertices
    corners, shares, _ = barycentric(heads.mean, heads.triangles, vertices, 20)
    shapes = []
    for _ in range(count):
        population = source.population(rng, max(rng.uniform(-0.8, 0.6), 0), 1)
        mood = rng.uniform(0, 1) * (rng.random() < _EXPRESSIVE)
        [head] = source.visits(rng, population, source.person(rng, population), [mood])
        shape = vertices + np.einsum("vk,vkc->vc", shares, (head - heads.mean)[corners])
        pose, size = procrustes(vertices, shape)
        centre = vertices.mean(0)
        shapes.append((apply(np.linalg.inv(pose), shape) - centre) / size + centre)
    return np.array(shapes, np.float32)
