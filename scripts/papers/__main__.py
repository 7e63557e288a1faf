"""Reruns the experiments of Zhou et al. (2008) and Russ et al. (2006) on any labelled data set.

python scripts/papers DATASET --out DIR [--landmarks CSV]

It writes results.md and the figures. See docs/papers.md.
"""

import argparse
from pathlib import Path

import russ
import zhou
from study import Study

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("dataset", type=Path)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--landmarks", type=Path, help="true landmarks, which replace those found in Russ's experiments")
parser.add_argument("--only", choices=["zhou", "russ"])
options = parser.parse_args()

study = Study(options.dataset, options.out, options.landmarks)
for name, paper in (("zhou", zhou), ("russ", russ)):
    if options.only in (None, name):
        paper.run(study)
