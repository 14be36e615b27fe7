"""The share of convolutions that each strategy chooses on a task that needs them, and with shuffled labels.

python -m tests.benchmarks.planted
"""

import numpy as np
from scipy.stats import sem

from tests.planted import CHANCE, RECIPES, convolution_share

SEEDS = range(100, 108)

if __name__ == "__main__":
    print(f"Chance is {CHANCE:.2f}. Means ± standard errors.\n\n| Strategy | Planted | Shuffled |\n|---|---|---|")
    for name, changes in RECIPES.items():
        shares = [[convolution_share(changes, seed, shuffled) for seed in SEEDS] for shuffled in (False, True)]
        print(f"| {name} | {' | '.join(f'{np.mean(row):.2f} ± {sem(row):.2f}' for row in shares)} |", flush=True)
