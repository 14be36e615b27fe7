"""Drafts a paper's methods paragraph from what a run really did."""

from collections.abc import Iterator

from experiments.corpus.naming import subject
from experiments.evaluation import verdicts
from experiments.evaluation.intervals import DRAWS
from experiments.evaluation.tables import HEADINGS, MAIN
from experiments.evaluation.thresholds import FOLDS
from experiments.runs.saved import SavedRun
from search_spaces.families import families_of, reads_by_family
from search_spaces.genotype import Genotype

DRAFT = "This draft comes from the run's own settings. Add how people were recruited, recorded and diagnosed."
LEARNERS = {"gradient": "a neural network", "ridge": "ridge regression", "linear": "a linear model"}
PROTOCOLS = {
    "holdout": "with {valid_fraction:.0%} of the training speakers held out to validate each network",
    "average": "as the average of {folds} models, each validated on one fold of the training speakers",
    "vote": "as the vote of {folds} models, each validated on one fold of the training speakers",
    "kfold": "in {folds}-fold cross-validation over all speakers",
}


def methods(run: SavedRun) -> list[str]:
    """Return the paragraph for a ``run`` that trained or scored a model, and a note on how to use it."""
    return [] if run.about.kind == "search" else [" ".join(_sentences(run)), DRAFT]


def _sentences(run: SavedRun) -> Iterator[str]:
    about, facts, genotype = run.about, run.facts, run.genotype
    version = about.versions.get("dementia-nas", "").removeprefix("not installed")
    verb = "predict" if about.task == "mmse" else "classify"
    yield f"We used {f'dementia-nas {version}'.strip()} to {verb} {subject(about.names)} in {about.corpus}."
    if genotype:
        yield f"The model was {_model(genotype)}."
    if about.kind == "evaluate":
        yield _nested(run)
    elif genotype and about.kind == "retrain":
        yield from _training(run, genotype)
    else:
        yield f"It had been trained on {facts.size() if facts else 'another corpus'}, and was applied unchanged."
    if facts and facts.threshold:
        yield (
            f"The decision threshold, {facts.threshold.value:.3g}, was set for a {facts.threshold.metric} of "
            f"{100 * facts.threshold.level:g}% by {FOLDS}-fold cross-validation among the training speakers."
        )
    yield from facts.estimates if facts and run.final else ()
    if run.scored and run.results.test:
        yield from _scoring(run)


def _model(genotype: Genotype) -> str:
    if reads_by_family(genotype):
        shares = _listed([f"{one.name} ({one.weight:.0%})" for one in families_of(genotype)])
        return f"a weighted mean of the {genotype.mean_of} of {len(genotype.members)} models, which read {shares}"
    found = []
    for member in genotype.members:
        model = member.architecture
        read = _listed([f"{branch.modality} ({', '.join(branch.describe())})" for branch in model.branches.values()])
        fused = f", fused by {model.fusion.operator}" if model.fusion and member.learner.kind == "gradient" else ""
        found.append(f"{LEARNERS[member.learner.kind]} on {read}{fused}")
    return "a weighted mean of " * (len(found) > 1) + _listed(found)


def _training(run: SavedRun, genotype: Genotype) -> Iterator[str]:
    origin, training = genotype.provenance, genotype.training
    if origin.space:
        count = (
            f"{origin.search['candidates']} candidates" if "candidates" in origin.search else f"{origin.trials} trials"
        )
        unseen = ", which saw no test speaker" * (run.scored and training.protocol != "kfold")
        yield f"It was chosen by a search of the {origin.space} space ({count}){unseen}."
    networks = any(member.learner.kind == "gradient" for member in genotype.members)
    how = [PROTOCOLS[training.protocol].format(**dict(training))] * (networks or training.protocol != "holdout")
    how += [f"from {training.seeds} random seeds"] * (training.seeds > 1)
    size = run.facts.size() if run.facts and training.protocol != "kfold" else "the corpus"
    yield f"{', '.join([f'It was trained on {size}', *how])}."
    if run.facts:
        yield from run.facts.sentences()[: bool(run.facts.seconds)]


def _nested(run: SavedRun) -> str:
    settings = run.about.settings
    how = f"{settings['repeats']} repeats of {settings['folds']}-fold cross-validation by speaker"
    if column := settings.get("leave out"):
        how = f"cross-validation that held out each of the {settings['folds']} values of {column} in turn"
    return (
        f"The whole search (preset {settings['preset']}) and the training of its winner were nested inside {how}, so "
        "no held-out speaker took part in any choice."
    )


def _scoring(run: SavedRun) -> Iterator[str]:
    results, task = run.results, run.about.task
    yield f"It was tested on {results.recordings} recordings of {results.speakers} speakers, each counting once."
    if results.answers and results.answers < results.recordings:
        yield f"The outputs for the recordings of one visit were averaged, which left {results.answers} answers."
    bootstrap = "studentised" if task == "mmse" else "Bayesian"
    yield (
        f"The main metric was the {HEADINGS[MAIN[task]]}, with a 95% interval from a {bootstrap} bootstrap over "
        f"speakers ({DRAWS:,} draws)."
    )
    kinds = {"baselines": results.baselines, "controls": results.controls}
    rivals = [f"{kind} ({'; '.join(verdicts.title(name, task) for name in own)})" for kind, own in kinds.items() if own]
    if rivals:
        yield (
            f"The model was compared with {_listed(rivals)} on the same speakers by a paired bootstrap, without "
            "correction for the number of comparisons."
        )


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
