"""``dementia-nas search``"""

import shlex
from pathlib import Path

from experiments.console import say
from experiments.data import cache
from experiments.files import atomic
from experiments.presets import PRESETS
from experiments.runs import RUNS, run_folder
from experiments.sample import fingerprint, load_sample
from nas.plan import Plan
from search_spaces.spaces import EVERY_LAYER, Range

HANDOVER = Path("genotype.json")


def describe(plan: Plan) -> None:
    settings, preset, flat = plan.settings, PRESETS[plan.preset], plan.settings.flat()
    search = settings.search
    if plan.has_supernet:
        each = f"{search.epochs} supernet epochs ({search.strategy}), ranked on validation loss"
    else:
        each = f"{search.folds} folds of up to {settings.training.epochs} epochs, ranked on cross-validated loss"
    say(f"Plan: space {plan.space}, preset {plan.preset}. {search.trials} trials ({search.sampler}), each of {each}.")
    for name in ("speech", "text"):
        if not plan.idle(key := f"{name}.model"):
            tuned = flat.get(f"{name}.tuned_layers", "all")
            say(f"  {name} model: {', '.join(plan.values(key))} ({f'layers tuned: {tuned}' if tuned else 'frozen'})")
        elif key in plan.given:
            say(f"  {name} model: not read, because {plan.idle(key)}")
    for key, dimension in plan.dimensions.items():
        values = (
            f"{dimension.low} to {dimension.high}" if isinstance(dimension, Range) else ", ".join(map(str, dimension))
        )
        say(f"  {key}: {'every layer' if dimension == EVERY_LAYER else values}")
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


def run(plan: Plan, data: Path | None, out: Path | None, device: str, extras: frozenset[str]) -> None:
    sample = load_sample(data, plan.settings, plan.values("modalities"))
    plan = plan.for_corpus(sample.own_split)
    describe(plan)

    import numpy as np

    from experiments.data.dataset import Features
    from experiments.training.runtime import choose_runtime
    from nas.searching import alpha_movement, brief, fetch_models, search

    runtime = choose_runtime(device, extras)
    record = (
        plan.record()
        | fetch_models(plan)
        | {"training data": fingerprint(sample.train, plan.settings.task), "bf16": "bf16" in extras}
    )
    with run_folder(out, "search", sample, record, growable=["search.trials"]) as folder:
        features = Features(sample.train, runtime.device)
        genotype = search(plan, features, np.arange(len(sample.train)), folder, runtime, data)
        if out is None:
            _hand_over(folder)
        from nas.plots import plot_run  # only now, as matplotlib would delay the first step

        plot_run(folder)

    origin = genotype.provenance
    print(
        f"Best of {origin.trials} trials on {sample.name}: trial {origin.trial}, "
        f"validation loss {origin.valid_loss:.4f}"
    )
    print(*filter(None, [brief(origin.search["chosen"]), alpha_movement(genotype)]), sep="\n")
    print(f"Genotype, trials and plots: {folder}")
    print(f"Next: dementia-nas retrain {shlex.quote(str(HANDOVER if out is None else folder / HANDOVER))}")
