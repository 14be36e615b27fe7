"""The search of the `auto` space: from a pool and training recordings to a genotype of weighted members."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.config.settings import Settings
from experiments.corpus.splits import folds
from experiments.features.store import Features
from experiments.files import write_text
from experiments.runs import paths
from experiments.training.calibration import Outcomes
from experiments.training.runtime import Runtime
from nas.ensemble import scoring, tables
from nas.ensemble.combination import Entries
from nas.ensemble.effects import effects
from nas.ensemble.pool import Candidate
from nas.study.plan import Plan
from search_spaces.genotype import Genotype, Member
from search_spaces.learners import Ridge

TRAINED = "trained"  # the family of the networks
MOST_TRAINED = 0.9  # their share of the weight, if ridge members have any


def ensemble(
    plan: Plan,
    trials: Mapping[int, Settings],
    features: Features,
    rows: np.ndarray,
    folder: Path,
    runtime: Runtime,
    title: str,
    inner: bool,
) -> tuple[Genotype, float, dict[str, Any]]:
    """Score a pool, and return its ensemble, that ensemble's validation loss, and a summary for its provenance.

    Args:
        plan: The search.
        trials: The settings of each complete trial, by its number.
        features: The recordings.
        rows: The rows that the search may see.
        folder: The search's folder.
        runtime: The device and the workers.
        title: The title of the progress bar.
        inner: Whether it is one of many searches in another command, which then writes only the leaderboard.
    """
    assert plan.pool is not None
    settings, recordings = plan.settings, [features.recordings[row] for row in rows]
    outcomes, candidates = (
        Outcomes.of(features.recordings, rows, settings.task),
        plan.pool.candidates(settings, plan.given),
    )
    outputs = [*scoring.left_out(candidates, features, rows, settings.seed, folder, runtime, title)]
    for number, found in sorted(trials.items()):
        candidates.append(Candidate(TRAINED, found.member, trial=number))
        outputs.append(scoring.of_trial(folder, number, outcomes.scored))
    count = min(settings.search.folds, outcomes.speakers.max() + 1)
    entries = Entries(
        np.stack(outputs),
        np.array([one.family for one in candidates]),
        np.array([one.broad for one in candidates]),
        outcomes,
        list(dict.fromkeys(one.family for one in candidates if one.layer is not None)),
        folds(recordings, np.arange(len(rows)), settings.task, count, settings.seed),
    )
    sharpness, held_out = entries.calibrated(entries.kept)
    members, weights = _members(candidates, entries.weights(np.arange(len(rows)), entries.kept), sharpness)
    write_text(folder / paths.LEADERBOARD, tables.leaderboard(candidates, entries, weights).to_csv(index=False))
    if not inner:
        write_text(folder / paths.FAMILIES, tables.families(entries, weights).to_csv(index=False))
        write_text(folder / paths.EFFECTS, effects(candidates, features, rows, outcomes).to_csv(index=False))
    shares = {
        family: float(weights[entries.families == family].sum()) for family in dict.fromkeys(entries.families.tolist())
    }
    summary = {"candidates": len(candidates), "chosen": shares, "scores": tables.scores(held_out, outcomes)}
    return Genotype(members=members, mean_of="logits", training=settings.protocol), outcomes.loss(held_out), summary


def _members(
    candidates: Sequence[Candidate], weights: np.ndarray, sharpness: float
) -> tuple[tuple[Member, ...], np.ndarray]:
    """Return the members, heaviest first, and all the candidates' weights in the genotype.

    Each candidate's evidence is to count by its weight times the sharpness. A network has no sharpness of its own, so
    it gets that product as its weight, and the ridge members' sharpness makes up for the weight that is left to them.
    """
    trained = np.array([one.trial is not None for one in candidates])
    if (share := weights[trained].sum()) and (rest := weights[~trained].sum()):
        taken = min(share * sharpness, MOST_TRAINED)
        weights = weights * np.where(trained, taken / share, (1 - taken) / rest)
        sharpness *= rest / (1 - taken)
    weights, ridge = weights.round(6), Ridge(sharpness=round(min(sharpness, 100), 6))
    members = (
        one.member.model_copy(update={"weight": float(weight)} | ({"learner": ridge} if one.trial is None else {}))
        for weight, one in sorted(zip(weights, candidates, strict=True), key=lambda pair: -pair[0])
        if weight
    )
    return tuple(members), weights
