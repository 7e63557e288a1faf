"""Makes the template that `register` uses, from morphable head models. Studies depend on it: do not change it lightly.

python scripts/train_atlas.py ict.npz gnm.npz mhr.npz
"""

import argparse
from pathlib import Path

from sellion.model.atlas import SHIPPED_ATLAS
from sellion.training.atlas import train_atlas
from sellion.training.simulated import read_sources

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("faces", type=Path, nargs="+", help="the first one's landmarks define everyone's")
parser.add_argument("--out", type=Path, default=SHIPPED_ATLAS)
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
atlas = train_atlas(read_sources(options.faces), options.seed)
atlas.save(options.out)
print(f"{options.out}: {len(atlas.vertices):,} vertices, {options.out.stat().st_size / 1e6:.1f} MB")
