"""The measures that have a name, which are the markers and the user's own columns, as columns of numbers."""

from collections.abc import Iterable

import numpy as np

from experiments.features.store import Features
from search_spaces.branches.base import Branch
from search_spaces.branches.columns import ColumnsBranch
from search_spaces.branches.markers import LanguageBranch, MarkersBranch
from search_spaces.encoders.pretrained import NO_MODEL
from search_spaces.genotype import Genotype


def measured(branches: Iterable[Branch], features: Features) -> dict[str, np.ndarray]:
    """Return each marker or column that ``branches`` read, for every recording of ``features``.

    A key is the branch's name and the measure's, as in "markers.jitter". A value is NaN where it is undefined.
    """
    found: dict[str, np.ndarray] = {}
    for branch in branches:
        if isinstance(branch, MarkersBranch | LanguageBranch | ColumnsBranch):
            values = branch.featurise(features, False).take(np.arange(len(features.recordings)), None)
            columns = zip(branch.columns, values.cpu().double().numpy().T, strict=True)
            found |= {f"{branch.name}.{name}": column for name, column in columns}
    return found


def shown_branches(genotype: Genotype) -> list[Branch]:
    """Return the branches whose measures an explanation of ``genotype`` shows.

    They are its own. A model from the auto space shows all markers of its modalities, even those without weight.
    """
    own = [branch for member in genotype.members for branch in member.architecture.branches.values()]
    heard = {branch.modality for branch in own} if genotype.provenance.space == "auto" else set()
    return [*(one for one in (MarkersBranch(), LanguageBranch(model=NO_MODEL)) if one.modality in heard), *own]
