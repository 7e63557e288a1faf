"""Trains the shipped model on scans simulated from morphable head models. It needs the `train` extra.

python scripts/train_shipped.py ict.npz gnm.npz mhr.npz --work stages
"""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from sellion.cli.output import progress_bars
from sellion.model.model import SHIPPED
from sellion.training.shipped import Settings, train_shipped
from sellion.training.stages import Stages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path, nargs="+", help="the first one's landmarks define everyone's")
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--work", type=Path, help="keeps each stage's result, so that a run resumes")
    options = parser.parse_args()
    with threadpool_limits(1), progress_bars() as progress:
        model = train_shipped(options.faces, options.seed, Settings(), Stages(options.work, progress))
    model.save(options.out)
    print(f"{options.out}: {len(model.file) / 1e6:.1f} MB, fingerprint {model.fingerprint}")


if __name__ == "__main__":
    main()
