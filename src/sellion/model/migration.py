"""Reads a model of format 1 into today's parts. Its templates and scores stay as they were."""

from collections.abc import Mapping

import numpy as np

from sellion.model.parts import LANDMARKS, REGIONS

_RENAMED = {
    "judge.": "face_check.",
    "embedding.doubt.": "embedding.encoder.",
    "calibrations.": "thresholds.",
    ".axes.steps": ".steps",
    ".axes": ".levels",
    "slack_mm": "residual_mm",
    "worth": "separation",
    ".first": ".layers.0",
    ".second": ".layers.1",
    ".last": ".layers.2",
}


def from_format_1(archive: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = {}
    for key, array in archive.items():
        for old, new in _RENAMED.items():
            key = key.replace(old, new)
        arrays[key] = array
    # It takes every surface for skin, corrects nothing in its projection, and can't feed the simulator.
    last, (vertices, _, modes) = arrays["embedding.encoder.layers.2"], arrays["deformable.modes"].shape
    arrays["deformable.segmenter.layers.0"] = np.full((1, vertices), 30.0)
    arrays["embedding.encoder.layers.2"] = np.pad(last, [(0, 0), (0, sum(arrays["embedding.projection"].shape))])
    arrays["variation.people"] = arrays["variation.gestures"] = np.zeros((0, modes))
    layers = _offset_network(arrays["embedding.caution"], last.shape[1])
    arrays |= {f"embedding.calibration.layers.{depth}": layer for depth, layer in enumerate(layers)}
    arrays |= {
        "sizes": np.array([0.5, 1.3]),
        "embedding.size_axes": np.zeros((0, 0)),
        "embedding.size_cost": np.zeros(()),
        "reference.is_template": np.array(True),
        "depths.fading": np.array(True),
    }
    for part in ("whole_face", "upper_face"):
        arrays |= {f"{part}.procedure": np.array(["nose", "plane", "tip"]), f"{part}.rise": np.zeros(())}
    return arrays | {"variation.size_spread": np.zeros(()), "least_coverage": np.array(0.33), "recipe": np.array("{}")}


def _offset_network(caution: np.ndarray, groups: int) -> list[np.ndarray]:
    """Format 1 computed the offset by a piecewise linear formula. These are the layers that give the very same.

    In each step, a value is the column of weights that makes it from the layer's inputs and a 1.
    """
    inputs = np.eye(2 * groups + 2 * REGIONS + 3)
    log_lengths, measures, one = inputs[:groups], inputs[2 * groups : -1], inputs[-1]
    learned = caution @ np.vstack([-measures[:REGIONS], measures[-2:], one])
    seen = (measures[: len(LANDMARKS)] + 2 * one) / 3
    first = np.vstack([learned + 1.8 * one, 0.7 * one - log_lengths.mean(0), seen, seen[5::2] - seen[4::2]])

    *_, one = units = np.eye(len(first) + 1)
    seen, right_more = units[2 : 2 + len(LANDMARKS)], units[2 + len(LANDMARKS) : -1]
    second = np.vstack([units[0] + 15 * units[1], 0.75 * one - np.vstack([seen[:4], seen[4::2] + right_more])])

    *_, one = units = np.eye(len(second) + 1)
    unseen = 7 * units[1:-1].sum(0)
    third = np.vstack([units[0] + unseen, unseen - 4 * one])
    return [first.T, second.T, third.T, np.array([[1], [-1], [-1.8]])]
