"""Taught students, which the cache keeps so that folds, trials and workers with the same speakers share one."""

from dataclasses import replace

import numpy as np
import torch

from experiments.features import cache
from experiments.features.store import Features
from experiments.runs.paths import checkpoint_of
from experiments.runs.revisions import revision
from experiments.training.jobs import Advance, complete
from experiments.training.runtime import Runtime
from experiments.training.teaching.lessons import Lessons, speech_of
from experiments.training.teaching.trainer import Teaching
from experiments.training.trainer import within_memory
from search_spaces.branches.taught import TaughtBranch
from search_spaces.branches.taught.student import Student

VERSION = 2  # of the cached weights


def teaching(branch: TaughtBranch, features: Features, rows: np.ndarray, seed: int, runtime: Runtime) -> Teaching:
    """Return the trainer of a fresh student.

    Args:
        branch: The student and its teacher.
        features: The recordings.
        rows: Those that it learns from, beside any unlabelled ones.
        seed: The number that its randomness follows from.
        runtime: Where it runs.
    """
    lessons = Lessons(speech_of(features, branch, rows, rows[:0]), branch.window)
    return Teaching(branch, lessons, np.arange(len(lessons.owners)), branch.teaching_epochs, (seed,), runtime)


def taught(branch: TaughtBranch, features: Features, rows: np.ndarray, seed: int, runtime: Runtime) -> Student:
    """Return the frozen student that ``teaching`` with the same arguments ends with.

    Args:
        branch: The student and its teacher.
        features: The recordings.
        rows: Those that it learns from, beside any unlabelled ones.
        seed: The number that its randomness follows from.
        runtime: Where it runs.
    """
    heard = [(one.digest, one.keep) for one in (store.recordings[row] for store, row in features.heard(branch, rows))]
    shape = branch.model_dump(exclude={"projection", "teacher", "unlabelled"})
    entry = cache.entry("students", VERSION, heard, revision(branch.role(), branch.teacher), shape, seed)

    def teach(runtime: Runtime, advance: Advance) -> None:
        with within_memory():
            trainer = teaching(branch, features, rows, seed, runtime)
            watched = trainer.train[: trainer.training.batch_size]  # only so that a divergence is noticed
            trainer.fit(watched, None, lambda row: advance(1 / branch.teaching_epochs), checkpoint_of(entry))
        cache.save(entry, torch.cat([t.flatten().float() for t in trainer.student.state_dict().values()]).cpu().numpy())
        checkpoint_of(entry).unlink(missing_ok=True)

    if entry.exists() and not cache.has(entry):
        entry.unlink(missing_ok=True)
    complete({entry: teach}, replace(runtime, crew=None), "Teaching")
    state = (student := Student(branch)).state_dict()
    parts = torch.tensor(cache.load(entry)).split([tensor.numel() for tensor in state.values()])
    student.load_state_dict({name: part.view(state[name].shape) for name, part in zip(state, parts, strict=True)})
    return student.to(runtime.device).eval().requires_grad_(False)
