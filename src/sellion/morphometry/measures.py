"""The usual distances and angles of a face, after Farkas's Anthropometry of the Head and Face."""

import numpy as np

from sellion.registration.mesh import Mesh

_SIDES = ("left", "right")

# Two landmarks give the straight distance between them, and three give the profile's angle at the second.
MEASURES: dict[str, tuple[str, ...]] = {
    "face_height_mm": ("sellion", "gnathion"),
    "upper_face_height_mm": ("sellion", "stomion"),
    "lower_face_height_mm": ("subnasale", "gnathion"),
    "mandible_height_mm": ("stomion", "gnathion"),
    "mandible_width_mm": ("gonion_left", "gonion_right"),
    "intercanthal_width_mm": ("endocanthion_left", "endocanthion_right"),
    "biocular_width_mm": ("exocanthion_left", "exocanthion_right"),
    **{f"eye_length_{side}_mm": (f"endocanthion_{side}", f"exocanthion_{side}") for side in _SIDES},
    "nose_height_mm": ("sellion", "subnasale"),
    "nose_length_mm": ("sellion", "pronasale"),
    "nose_protrusion_mm": ("subnasale", "pronasale"),
    "nose_width_mm": ("alare_left", "alare_right"),
    "alar_base_width_mm": ("alar_curvature_left", "alar_curvature_right"),
    "mouth_width_mm": ("cheilion_left", "cheilion_right"),
    "philtrum_width_mm": ("crista_philtri_left", "crista_philtri_right"),
    "philtrum_height_mm": ("subnasale", "labiale_superius"),
    "upper_lip_height_mm": ("subnasale", "stomion"),
    "lower_lip_height_mm": ("stomion", "sublabiale"),
    "vermilion_height_mm": ("labiale_superius", "labiale_inferius"),
    "nasofrontal_angle_deg": ("glabella", "sellion", "pronasale"),
    "nasal_tip_angle_deg": ("sellion", "pronasale", "subnasale"),
    "nasolabial_angle_deg": ("columella", "subnasale", "labiale_superius"),
    "labiomental_angle_deg": ("labiale_inferius", "sublabiale", "pogonion"),
    "facial_convexity_deg": ("glabella", "subnasale", "pogonion"),
    "total_facial_convexity_deg": ("glabella", "pronasale", "pogonion"),
}
_INSIDE = {"nasal_tip_angle_deg", "facial_convexity_deg", "total_facial_convexity_deg"}  # the others lie in the air


def measures_of(mesh: Mesh, has_size: bool = True) -> dict[str, float | None]:
    """None for a measure that rests on a landmark which the scan does not show, or on a size that is unknown."""
    seen = {name: point for name, point in mesh.landmarks.items() if name not in mesh.filled_landmarks}
    return {
        measure: round(_measure(measure, *(seen[name] for name in names)), 2)
        if seen.keys() >= set(names) and (has_size or len(names) == 3)
        else None
        for measure, names in MEASURES.items()
    }


def _measure(measure: str, first: np.ndarray, corner: np.ndarray, last: np.ndarray | None = None) -> float:
    if last is None:
        return float(np.linalg.norm(first - corner))
    upper, lower = (complex(*(point - corner)[1:]) for point in (first, last))
    return float(np.angle(upper / lower if measure in _INSIDE else lower / upper, deg=True) % 360)
