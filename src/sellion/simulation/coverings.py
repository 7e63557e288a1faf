"""What people wear, grow or hold over a part of the face.

Each covering takes two generators. `style` is the same for all who wear the same thing, and `rng` is the wearer's own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from sellion.geometry.raster import grid_triangles
from sellion.geometry.rigid import rotation, transform, turn
from sellion.simulation import solids
from sellion.simulation.sensors import Scene, mottle
from sellion.simulation.shell import Shell
from sellion.simulation.solids import Solid


@dataclass(frozen=True)
class Wearer:
    head: Solid
    marks: dict[str, np.ndarray]
    size: float

    @cached_property
    def shell(self) -> Shell:
        return Shell(self.head, self.marks["pronasale"])

    def across(self, rng: Generator, mark: str) -> tuple[np.ndarray, np.ndarray]:
        """x and y on the shell from a landmark, at the average size, and a little askew as things are worn."""
        x, y = (self.shell.places[:2] - (self.marks[mark] - self.marks["pronasale"])[:2, None, None]) / self.size
        return x + rng.normal(0, 1.5), y + rng.normal(0, 0.03) * x + rng.normal(0, 2)

    def at(self, rng: Generator, mark: str, scene: Scene, play_mm: float = 1) -> Scene:
        """Something that was made about the origin, put on a landmark."""
        return scene.moved(transform(turn(*rng.normal(0, play_mm, 3)), self.marks[mark] + rng.normal(0, play_mm, 3)))


def mask(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """Cloth over the mouth and mostly the nose, with or without a respirator's cup."""
    x, y = wearer.across(rng, "pronasale")
    top = style.uniform(8, 27) if style.random() < 0.85 else style.uniform(-45, -10)
    region = (y < top - style.uniform(0, 0.35) * np.abs(x)) & (y > style.uniform(-125, -80))
    scene = _cloth(style, rng, wearer, region & (np.abs(x) < style.uniform(55, 110)), style.uniform(0.6, 1.3))
    if style.random() < 0.25:
        cup = solids.blob([0, -32, -22], style.uniform([38, 42, 28], [58, 58, 52]), 20, style.uniform(-0.3, 0.3))
        scene += wearer.at(rng, "pronasale", Scene([cup]), 2)
    return scene


def beard(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """From stubble to a full beard, a goatee or a moustache."""
    x, y = wearer.across(rng, "subnasale")
    mouth = (wearer.marks["cheilion_left"] - wearer.marks["subnasale"])[1] / wearer.size
    edge = style.uniform(-12, 3) + style.uniform(0, 0.9) * np.maximum(np.abs(x) - style.uniform(18, 35), 0) - y
    cuts = [edge, np.minimum(edge, 34 - np.abs(x)), np.minimum(-y, y - mouth + 3) - np.maximum(np.abs(x) - 28, 0)]
    inside = [*cuts, edge + mouth - 5][style.choice(4, p=[0.7, 0.12, 0.08, 0.1])]
    lips = np.hypot(x / style.uniform(18, 30), (y - mouth) / style.uniform(3, 11)) - 1
    growth = np.clip(inside / style.uniform(3, 20), 0, 1) * np.clip(lips * style.uniform(1, 4), 0, 1)
    length = np.exp(style.uniform(np.log(2.5), np.log(22))) * rng.uniform(0.7, 1.3)
    hair = length * (1 + style.uniform(0, 0.012) * np.maximum(mouth - y, 0))
    hair += mottle(rng, x.shape, style.uniform(1.5, 6)) * length * style.uniform(0.02, 0.15)
    under = wearer.shell.cloth(growth > 0, style.uniform(0, 0.7), 3) if style.random() < 0.4 else wearer.shell.skin
    solid = wearer.shell.solid(growth > 0, wearer.shell.skin + growth * (under - wearer.shell.skin + hair))
    return Scene(hairy=[solid]) if style.random() < 0.45 else Scene([solid])


def glasses(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """Rims around lenses that the sensor sees through."""
    return wearer.at(rng, "sellion", Scene(_spectacles(style)[0]))


def dark_glasses(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """Lenses that give no reading, or that read as a surface."""
    rims, lenses = _spectacles(style)
    return wearer.at(rng, "sellion", Scene(rims, black=lenses) if style.random() < 0.65 else Scene(rims + lenses))


def goggles(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """One piece over both eyes, from a sleeping mask to a headset."""
    x, y = wearer.across(rng, "sellion")
    notch = style.uniform(0, 16) * np.exp(-((x / 14) ** 2))
    region = (np.abs(x) < style.uniform(55, 90)) & (y < style.uniform(12, 35)) & (y > notch - style.uniform(18, 32))
    depths = wearer.shell.cloth(region, 1, 6) + np.exp(style.uniform(0.7, 3.5))
    return _of_any_stuff(style, wearer.shell.solid(region, depths))


def hair(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A fringe, or hair that falls over one side of the face or both."""
    x, y = wearer.across(rng, "sellion")
    ragged = mottle(rng, x.shape, 4) * style.uniform(0, 6)
    region = y + ragged > style.uniform(0, 45) + style.normal(0, 0.35) * x + rng.normal(0, 4)
    for side in (-1, 1):
        region |= side * x + ragged > style.uniform(25, 110)
    depths = wearer.shell.cloth(region, style.uniform(0, 0.6), 6) + style.uniform(2, 14) + ragged / 4
    solid = wearer.shell.solid(region, depths)
    return Scene(hairy=[solid]) if style.random() < 0.65 else Scene([solid])


def hat(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A cap or helmet, with or without a peak."""
    x, y = wearer.across(rng, "sellion")
    rim = style.uniform(10, 45)
    scene = _cloth(style, rng, wearer, y > rim - style.uniform(0, 0.004) * x**2, 0.5, style.uniform(0, 10))
    if style.random() < 0.45:
        peak = solids.blob([0, 0, 0], style.uniform([75, 2, 45], [130, 5, 85]))
        scene += wearer.at(
            rng, "sellion", Scene([solids.placed(peak, turn(pitch=style.normal(0, 10)), [0, rim + 8, 0])])
        )
    return scene


def hood(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A headscarf, hood or balaclava: all but an opening."""
    x, y = wearer.across(rng, "sellion")
    width, top, bottom = style.uniform([42, 12, -115], [68, 55, -15])
    opening = np.abs(x / width) ** 2.5 + np.abs((2 * y - top - bottom) / (top - bottom)) ** 2.5
    return _cloth(style, rng, wearer, opening > 1, style.uniform(0, 0.15))


def wrap(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A scarf, bandage, patch or veil, of any shape and anywhere."""
    x, y = wearer.across(rng, "pronasale")
    angle = style.choice(4) * np.pi / 2 + style.normal(0, 0.4)
    along, (left, up) = x * np.sin(angle) + (y - 5) * np.cos(angle), style.normal([0, 5], [24, 30])
    regions = [
        along > style.uniform(-25, 45),
        np.abs(along - style.uniform(0, 50)) < style.uniform(7, 26),
        np.hypot((x - left) / style.uniform(10, 40), (y - up) / style.uniform(10, 40)) < 1,
        np.hypot((np.abs(x) - abs(left)) / style.uniform(10, 30), (y - up) / style.uniform(10, 35)) < 1,
        mottle(style, x.shape, style.uniform(6, 16)) > style.uniform(0, 1),
        np.isfinite(x),
    ]
    region = regions[style.choice(6, p=[0.3, 0.24, 0.2, 0.12, 0.1, 0.04])]
    return _cloth(style, rng, wearer, region, min(style.uniform(0, 1.4), 1))


def costume(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A rigid piece with a shape of its own, such as a false nose, a nose guard or half a carnival mask."""
    if style.random() < 0.4:
        nose = solids.blob(style.normal([0, 6, -9], [0, 5, 3]), style.uniform([15, 14, 14], [26, 34, 28]), 16)
        return wearer.at(rng, "pronasale", Scene([nose]))
    x, y = wearer.across(rng, "sellion")
    region = [y > style.uniform(-48, -15), y < style.uniform(-45, -12), x * style.choice([-1, 1]) > 0][style.choice(3)]
    region &= np.hypot((np.abs(x) - 32) / 17, (y + 3) / 10) > style.choice([0, 1])
    region &= np.hypot(x / 72, (y + 30) / 90) < 1
    # A plain face that is large enough for anyone: a dome, with a ridge for the nose.
    across, up = wearer.shell.places[:2]
    dome = style.uniform(-17, -8) - across**2 / style.uniform(110, 220) - (up - 5) ** 2 / style.uniform(400, 1200)
    ridge = np.exp(-((across / style.uniform(12, 20)) ** 2) - (up / np.where(up > 0, 30, 14)) ** 2)
    front = dome * (1 - ridge) + 4 * ridge + mottle(style, x.shape, 7) * style.uniform(0, 2)
    return Scene([wearer.shell.solid(region, wearer.shell.skin + np.maximum(front - wearer.shell.places[2], 2))])


def held(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A hand, cup, telephone or the like in front of the face, reaching away from the nose."""
    target = style.choice([[0, -42, -14], [33, 33, -32], [-33, 33, -32], [*style.normal(0, 30, 2), -15]])
    away = target * [1, 1, 0] / np.linalg.norm(target[:2])
    centre = target + away * style.uniform(0, 15) + [0, 0, style.uniform(8, 35)]
    kind = style.random()
    if kind < 0.45:
        thing = solids.blob(centre, style.uniform([20, 16, 6], [48, 36, 18]), boxiness=style.uniform(0, 0.4))
    elif kind < 0.65:
        piece = solids.blob(0, style.uniform([5, 25, 3], [40, 80, 25]), 12, style.uniform(0.3, 0.95))
        thing = solids.placed(piece, rotation(style.normal(0, [0.25, 0.25, 1.5])), centre + away * 15)
    else:
        roll = np.degrees(np.arctan2(away[0], -away[1])) + style.normal(0, 25)
        thing = solids.placed(solids.hand(style), turn(roll=roll), centre + away * style.uniform(35, 70))
    return wearer.at(rng, "pronasale", Scene([thing]), 3)


def hand(style: Generator, rng: Generator, wearer: Wearer) -> Scene:
    """A hand or something of its size over the nose itself, as for a cough or a sneeze."""
    centre = style.uniform([-15, -35, 12], [15, 10, 35])
    if style.random() < 0.4:
        thing = solids.blob(centre, style.uniform([22, 18, 6], [50, 38, 18]), boxiness=style.uniform(0, 0.4))
    else:
        roll = turn(roll=style.normal(0, 50))
        thing = solids.placed(solids.hand(style), roll, centre - roll[:, 1] * style.uniform(10, 75))
    return wearer.at(rng, "pronasale", Scene([thing]), 3)


def _cloth(
    style: Generator, rng: Generator, wearer: Wearer, region: np.ndarray, tautness: float, padding_mm: float = 0
) -> Scene:
    depths = wearer.shell.cloth(region, min(tautness, 1), style.uniform(0.5, 7))
    thickness = np.exp(style.uniform(0.2, 2.1)) * rng.uniform(0.85, 1.15) + padding_mm
    folds = mottle(style, region.shape, style.uniform(2, 9)) + mottle(rng, region.shape, 5) * style.random()
    folds += np.sin(wearer.shell.places[1] / style.uniform(2, 5)) * style.choice([0, 2])
    depths = depths + thickness + np.maximum(folds * style.uniform(0, 1.3) * (style.random() < 0.6), 1 - thickness)
    return _of_any_stuff(style, wearer.shell.solid(region, depths))


def _of_any_stuff(style: Generator, solid: Solid) -> Scene:
    return [Scene([solid]), Scene(hairy=[solid]), Scene(black=[solid])][style.choice(3, p=[0.8, 0.1, 0.1])]


def _spectacles(style: Generator) -> tuple[list[Solid], list[Solid]]:
    """The frame and the lenses, about the root of the nose."""
    width, height, rim, drop, forward, wrap, square = style.uniform(
        [21, 12, 0.8, 1, 2, 0, 0], [30, 25, 3.5, 9, 9, 14, 0.5]
    )
    around, tube = np.mgrid[0 : 2 * np.pi : 25j, 0 : 2 * np.pi : 7j]
    circle = np.dstack([np.cos(around), np.sin(around)])
    outline = (
        np.sign(circle) * np.abs(circle) ** (1 - square) * [width, height] + circle * rim * np.cos(tube)[..., None]
    )
    ring = np.dstack([outline, rim * np.sin(tube)]).reshape(-1, 3), grid_triangles(25, 7)
    frame, lenses = [solids.blob([0, 1, forward], [12, rim, rim], 6, 0.5)], []
    for side in (-1, 1):
        place = turn(yaw=side * wrap), [side * (width + 7), -drop, forward - wrap / 3]
        frame += [solids.placed(ring, *place), solids.blob([side * 70, 0, -65], [rim, rim, 62], 6, 0.6)]
        lenses.append(solids.placed(solids.blob(0, [width, height, 2.5], 11, square), *place))
    return frame, lenses


COVERINGS: dict[str, Callable[[Generator, Generator, Wearer], Scene]] = {
    covering.__name__.replace("_", "-"): covering
    for covering in (mask, beard, glasses, dark_glasses, goggles, hair, hat, hood, wrap, costume, held, hand)
}
