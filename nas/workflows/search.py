"""``dementia-nas search``"""

import shlex
from dataclasses import replace
from pathlib import Path

from experiments.config.presets import PRESETS
from experiments.console import say
from experiments.corpus.sample import fingerprint, load_sample
from experiments.features import cache
from experiments.files import atomic
from experiments.runs.folder import RUNS, run_folder, run_name
from nas.compute.resources import Compute
from nas.study.database import Database
from nas.study.plan import Plan
from nas.study.resuming import as_begun
from search_spaces.spaces import EVERY_LAYER, Range

HANDOVER = Path("genotype.json")
GROWABLE = ("search.trials", "search.reruns")


def describe(plan: Plan) -> None:
    settings, preset, flat = plan.settings, PRESETS[plan.preset], plan.settings.flat()
    search = settings.search
    stages = [] if plan.idle("search.epochs") else [f"{search.epochs} supernet epochs ({search.strategy})"]
    if not plan.searches_cells:
        stages.append(f"{search.folds} folds of up to {settings.training.epochs} epochs")
    elif not plan.idle("search.rank_epochs"):
        stages.append(f"{search.rank_epochs} epochs of the {'derived' if stages else 'drawn'} network")
    each = f"{' and '.join(stages)}, ranked on {'validation' if plan.searches_cells else 'cross-validated'} loss"
    say(f"Plan: space {plan.space}, preset {plan.preset}. {search.trials} trials ({search.sampler}), each of {each}.")
    for name in ("speech", "ssl", "text"):
        if not plan.idle(key := f"{name}.model"):
            tuned = flat.get(f"{name}.tuned_layers", "all")
            say(f"  {name} model: {', '.join(plan.values(key))} ({f'layers tuned: {tuned}' if tuned else 'frozen'})")
        elif key in plan.given:
            say(f"  {name} model: not read, because {plan.idle(key)}")
    for key, dimension in plan.dimensions.items():
        values = (
            f"{dimension.low} to {dimension.high}" if isinstance(dimension, Range) else ", ".join(map(str, dimension))
        )
        where = " (chosen by the supernet)" * (key in plan.relaxed)
        say(f"  {key}: {'every layer' if dimension == EVERY_LAYER else values}{where}")
    if preset.paper:
        ours = [f"{key}={flat[key]}" for key in preset.ours if key not in plan.given and not plan.idle(key)]
        say(f"  Ours, where the paper is silent: {', '.join(ours)}")


def holders(content: bytes) -> list[Path]:
    """The run folders here that hold this genotype."""
    return [path.parent for path in sorted(RUNS.glob("*/*genotype.json")) if path.read_bytes() == content]


def _hand_over(folder: Path) -> None:
    if HANDOVER.exists() and not holders(content := HANDOVER.read_bytes()):
        with atomic(kept := folder / f"replaced-{cache.digest(content.hex())[:8]}-genotype.json") as partial:
            partial.write_bytes(content)
        say(f"No run held a copy of the earlier {HANDOVER}, so it is kept as {kept}.")
    with atomic(HANDOVER) as partial:
        partial.write_bytes((folder / HANDOVER).read_bytes())


def run(
    plan: Plan, data: Path | None, out: Path | None, compute: Compute, database: Database | None, hand_over: bool
) -> Path:
    """Returns the run folder."""
    sample = load_sample(data, plan.settings, plan.values("modalities"))
    plan = as_begun(plan.for_corpus(sample.own_split), out)
    describe(plan)

    import numpy as np

    from experiments.features.batches import Features
    from nas.oneshot.diagnostics import sentences
    from nas.study.storage import opened
    from nas.study.winner import brief, search

    compute.runtime()  # a device that cannot be used must fail before anything is written
    record = plan.record() | plan.revisions() | compute.record
    record["training data"] = fingerprint(sample.train, plan.settings.task)
    if database:
        record["storage"] = f"the PostgreSQL database {database.name}"
        database = replace(database, study=run_name("search", sample, record, GROWABLE))
        with opened(Path(), database):
            say(f"Study {database.study} at {database}")
    with (
        run_folder(out, "search", sample, record, GROWABLE, given=plan.given, shared=bool(database)) as folder,
        compute.started(folder) as runtime,
    ):
        features, rows = Features(sample.train, runtime.device), np.arange(len(sample.train))
        genotype = search(plan, features, rows, folder, runtime, data, database=database)
        if hand_over:
            _hand_over(folder)
        from nas.reporting.plots import plot_run  # only now, as matplotlib would delay the first step

        plot_run(folder)

    origin = genotype.provenance
    print(
        f"Best of {origin.trials} trials on {sample.name}: trial {origin.trial}, "
        f"validation loss {origin.valid_loss:.4f}"
    )
    print(*filter(None, [brief(origin.search["chosen"]), *sentences(origin.search)]), sep="\n")
    print(f"Genotype, trials and plots: {folder}")
    print(f"Next: dementia-nas retrain {shlex.quote(str(HANDOVER if hand_over else folder / HANDOVER))}")
    return folder
