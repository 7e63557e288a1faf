import re
from pathlib import Path

import sellion

LAYERS = [
    "errors results startup",
    "cluster workers",
    "batch",
    "geometry",
    "scans",
    "model",
    "registration",
    "methods",
    "fusion",
    "recognizer",
    "live simulation pictures reporting",
    "training evaluation gallery morphometry",
    "service",
    "cli",
]


def test_imports_run_one_way():
    height = {name: index for index, layer in enumerate(LAYERS) for name in layer.split()}
    root = Path(sellion.__file__).parent
    for file in root.rglob("*.py"):
        own = file.relative_to(root).parts[0].removesuffix(".py")
        for other in re.findall(r"from sellion\.(\w+)", file.read_text()) if own in height else []:
            assert other == own or height[other] < height[own], f"{file} imports {other}"


def test_every_public_name_loads():
    assert [getattr(sellion, name).__name__ for name in sellion.__all__] == sellion.__all__
