"""Do integrated gradients add up, and do they point at the words that were planted in the demo?

python -m tests.benchmarks.attributions RUN, where RUN is a retraining on the demo
"""

import re
import sys
import time

import numpy as np
from sklearn.metrics import roc_auc_score

from experiments.corpus.make_demo import SENTENCES
from nas import api

if __name__ == "__main__":
    slots = re.findall(r"\{(.*?)\|(?:&-)?(.*?)\}", " ".join(SENTENCES))
    is_vague = {word: bool(place) for slot in slots for place, word in enumerate(slot)}
    model, kinds, values = api.load_model(sys.argv[1]), [], []
    for one in (one for one in api.load_corpus().recordings if one.split == "test"):
        start, found = time.perf_counter(), model.explain(one.audio, one.transcript).words
        kinds += [is_vague[word] for word in found.words if word in is_vague]
        values += [value for word, value in zip(found.words, found.attributions, strict=True) if word in is_vague]
        print(
            f"{one.id}: sum {sum(found.attributions):+.3f}, change {found.change:+.3f}, {found.steps} steps, "
            f"{time.perf_counter() - start:.0f} s",
            flush=True,
        )
    means = [np.mean(values, where=np.equal(kinds, kind)) for kind in (True, False)]
    print(f"Vague words and fillers {means[0]:+.2f}; exact words {means[1]:+.2f}.")
    print(f"The AUC between them is {roc_auc_score(kinds, values):.2f}.")
