"""Loads an evaluation's exported scores with bob's own code, and sets bob's figures beside Sellion's.

uv run --no-project --python 3.11 --with bob.bio.base --with 'scikit-learn<1.6' benchmarks/bob_check.py RESULTS METHOD

bob needs an older numpy than Sellion does, so it has an environment of its own.
"""

import json
import sys
from pathlib import Path

import bob.measure
import numpy as np
from bob.bio.base.score import load

folder, method = Path(sys.argv[1]), sys.argv[2]
own = json.loads((folder / "metrics.json").read_text())["methods"][method]
cmc = bob.measure.cmc(load.cmc(str(folder / f"scores/{method}.gallery.csv")))
impostor, genuine = (scores[~np.isnan(scores)] for scores in load.split(str(folder / f"scores/{method}.csv")))
rows = [
    (f"rank-{k}", rate["value"], cmc[int(k) - 1], 1e-9) for k, rate in own["identification"]["rank"].items() if rate
]
# bob takes the nearest threshold where Sellion interpolates, so they may differ by a genuine comparison.
eer = own["verification"]["all against all"]["eer_without_failures"]["value"]
rows.append(("EER", eer, bob.measure.eer(impostor, genuine), 1 / len(genuine)))
for name, ours, theirs, _ in rows:
    print(f"{name:8} Sellion {100 * ours:8.4f}  bob {100 * theirs:8.4f}")
sys.exit(any(abs(ours - theirs) > tolerance for _, ours, theirs, tolerance in rows))
