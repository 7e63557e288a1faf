"""What the file names of the known face databases say about each scan."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

TEXAS_NAME = re.compile(r"[a-z]+_\d+_(\d+)_\d+_range", re.IGNORECASE)
LOCK3DFACE_FOLDER = re.compile(r"(\d{3})_Kinect_([A-Z]{2})_\d+_?DEPTH", re.IGNORECASE)

_BU3DFE_EXPRESSIONS = {"NE": "neutral", "AN": "anger", "DI": "disgust", "FE": "fear", "HA": "happy"}
_BU3DFE_EXPRESSIONS |= {"SA": "sadness", "SU": "surprise"}
_BOSPHORUS_CATEGORIES = {"N": "neutral", "E": "emotion", "LFAU": "action unit", "UFAU": "action unit"}
_BOSPHORUS_CATEGORIES |= {"CAU": "action unit", "YR": "yaw", "PR": "pitch", "CR": "yaw and pitch", "O": "occlusion"}
_GAVAB_POSES = {"arriba": "up", "abajo": "down", "derecha": "right", "izquierda": "left"}
_GAVAB_EXPRESSIONS = {"frontal1": "neutral", "frontal2": "neutral", "sonrisa": "smile", "risa": "laugh"}
_GAVAB_EXPRESSIONS |= {"gesto": "gesture"}
_LOCK3DFACE_CATEGORIES = {"NU": "neutral", "FE": "expression", "PS": "pose", "OC": "occlusion", "TM": "later session"}


class Label(NamedTuple):
    """`skip` marks a file of the database that is not a scan to count."""

    person: str
    conditions: dict[str, str]
    role: str | None = None
    skip: bool = False


def _frgc(path: Path) -> Label | None:
    if not (name := re.fullmatch(r"(\d{5})d\d+\.abs(\.gz)?", path.name, re.IGNORECASE)):
        return None
    unpacked_too = bool(name[2]) and path.with_suffix("").exists()
    folder = re.match(r"(spring|fall)(\d{4})", path.parent.name, re.IGNORECASE)
    conditions = {"semester": f"{folder[1].title()} {folder[2]}"} if folder else {}
    return Label(name[1], conditions, "train" if conditions.get("semester") == "Spring 2003" else None, unpacked_too)


def _bosphorus(path: Path) -> Label | None:
    if not (name := re.fullmatch(r"(bs\d{3})_([A-Z]+)_(\w+)_\d+\.bnt", path.name, re.IGNORECASE)):
        return None
    kind, code = name[2].upper(), name[3]
    conditions = {"category": _BOSPHORUS_CATEGORIES.get(kind, kind)}
    if kind in ("N", "E") or kind.endswith("AU"):
        conditions["expression"] = {"N": "neutral", "E": code.lower()}.get(kind, "action unit")
    elif kind == "O":
        conditions["occlusion"] = code.lower()
    else:
        conditions["pose"] = f"{kind}_{code}"
    return Label(name[1].lower(), conditions, skip=kind == "IGN")


def _bu3dfe(path: Path) -> Label | None:
    if not (name := re.fullmatch(r"([FM]\d{4})_([A-Z]{2})(\d\d)[A-Z]{2}_(F3D|RAW)\.wrl", path.name, re.IGNORECASE)):
        return None
    conditions = {"expression": _BU3DFE_EXPRESSIONS.get(name[2].upper(), name[2]), "intensity": str(int(name[3]))}
    cropped_too = name[4].upper() == "RAW" and path.with_stem(f"{path.stem[:-3]}F3D").exists()
    return Label(name[1].upper(), conditions, skip=cropped_too)


def _gavab(path: Path) -> Label | None:
    if not (name := re.fullmatch(r"(cara\d+)_(\w+)\.wrl", path.name.lower())):
        return None
    if name[2] in _GAVAB_EXPRESSIONS:
        return Label(name[1], {"pose": "frontal", "expression": _GAVAB_EXPRESSIONS[name[2]]})
    return Label(name[1], {"pose": _GAVAB_POSES.get(name[2], name[2])})


def _casia(path: Path) -> Label | None:
    name = re.fullmatch(r"(\d{3})-(\d{3})\.wrl", path.name.lower())
    return Label(name[1], {"scan": name[2]}) if name else None


def _texas(path: Path) -> Label | None:
    name = TEXAS_NAME.fullmatch(path.stem)
    return Label(name[1], {}) if name else None


def _lock3dface(path: Path) -> Label | None:
    if not (folder := LOCK3DFACE_FOLDER.fullmatch(path.parent.name)):
        return None
    category = _LOCK3DFACE_CATEGORIES.get(folder[2].upper(), folder[2])
    return Label(folder[1], {"category": category} | ({"expression": "neutral"} if category == "neutral" else {}))


def _facescape(path: Path) -> Label | None:
    name = re.fullmatch(r"\d+_(\w+)\.obj", path.name)
    in_place = path.parent.name == "models_reg"
    return Label(path.parent.parent.name, {"expression": name[1]}) if name and in_place else None


DATABASES: dict[str, Callable[[Path], Label | None]] = {
    "FRGC": _frgc,
    "Bosphorus": _bosphorus,
    "BU-3DFE": _bu3dfe,
    "GavabDB": _gavab,
    "CASIA": _casia,
    "Texas 3DFRD": _texas,
    "Lock3DFace": _lock3dface,
    "FaceScape": _facescape,
}
