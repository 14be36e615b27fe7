"""The share of convolutions that each strategy chooses on a task that needs them, and with shuffled labels.

python -m tests.benchmarks.planted
"""

import numpy as np
from scipy.stats import sem

from tests.planted import CHANCE, RECIPES, shares

SEEDS = range(100, 108)

if __name__ == "__main__":
    print("| Strategy | Convolutions | 5x5 ones | Shuffled: convolutions | 5x5 ones |\n|---|---|---|---|---|")
    print(f"| Chance | {' | '.join(f'{share:.2f}' for share in [*CHANCE.values()] * 2)} |")
    for name, changes in RECIPES.items():
        found = np.array([shares(changes, seed) + shares(changes, seed, shuffled=True) for seed in SEEDS]).T
        print(f"| {name} | {' | '.join(f'{np.mean(row):.2f} ± {sem(row):.2f}' for row in found)} |", flush=True)
