"""Trains the shipped model on scans simulated from a morphable head model.

python scripts/train_shipped.py ../shared/faces/ict.npz --work /tmp/stages
"""

import argparse
import pickle
from pathlib import Path

from threadpoolctl import threadpool_limits

from sellion.cli.output import progress_bars
from sellion.model.model import SHIPPED
from sellion.simulation.heads import Heads
from sellion.simulation.people import People
from sellion.training.shipped import train_shipped

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("faces", type=Path)
parser.add_argument("--out", type=Path, default=SHIPPED)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--work", type=Path, help="keeps each stage's result, so that a run resumes; delete one to redo it")
options = parser.parse_args()


def stage(name, compute):
    if options.work is None:
        return compute()
    path = options.work / f"{name}.pickle"
    if not path.exists():
        options.work.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


with threadpool_limits(1), progress_bars() as progress:
    model = train_shipped(People(Heads.from_file(options.faces)), options.seed, stage, progress)
model.save(options.out)
print(f"{options.out}: {len(model.file) / 1e6:.1f} MB, fingerprint {model.fingerprint}")
