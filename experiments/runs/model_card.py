"""The model card: the README of an exported model, which says what it predicts, from what, and how well."""

from experiments.config.recipe import Recipe, recipe_of
from experiments.corpus.naming import USUAL
from experiments.evaluation.clinical import clinical_table
from experiments.evaluation.tables import HEADINGS, Table, cell, escaped
from experiments.evaluation.verdicts import OPENINGS
from experiments.runs import paths
from experiments.runs.model_folder import Card
from experiments.runs.reference import Reference
from experiments.runs.saved import Results
from search_spaces.families import families_of, how_combined, reads_by_family
from search_spaces.genotype import Genotype

NOTICE = "This is research software. Its output is not a diagnosis."
AUDIO = {"marked": "the participant alone, where there were time marks", "whole": "whole recordings", None: "unknown"}
POOLED = "Its answer for a person is the mean over the recordings of one visit, which `predict --by-person` gives."
TASKS = {
    "binary": "the probability of {1} (label 1) against {0} (label 0)",
    "three-class": "the probabilities of {0}, {1} and {2}",
    "mmse": "the {0}",
}


def model_card(genotype: Genotype, card: Card, results: Results, reference: Reference | None) -> str:
    """Return the model card as Markdown.

    Args:
        genotype: The model, as it is exported.
        card: What the export says of itself.
        results: The metrics of its retraining.
        reference: The aggregates that its explanations use, if it has any.
    """
    facts, names = card.facts, card.facts.outcome if card.facts else USUAL[genotype.task]
    training, recipe, inputs = genotype.training, recipe_of(genotype), card.inputs
    if reads_by_family(genotype):
        parts = _families(genotype, recipe, card.revisions)
    else:
        parts = "\n".join(f"- {part}" for part in _parts(recipe, card.revisions))
    reads, folds = "text" in recipe.modalities, 1 if training.protocol == "holdout" else training.folds
    seeds = f", as the mean over {training.seeds} seeds" * (training.seeds > 1)
    models = training.seeds * folds * len(genotype.members)
    lines = [
        "# A dementia-nas model",
        NOTICE
        + " It has not been validated for any clinical use, and may fail on other tasks, languages or microphones.",
        f"It was trained on {'the ' * card.synthetic}{escaped(card.corpus)}, and predicts "
        f"{escaped(TASKS[genotype.task].format(*names))}{seeds} "
        f"({training.protocol} protocol, {models} model{'s' * (models > 1)}).",
        "    dementia-nas predict THIS_FOLDER AUDIO"
        + " --transcript FILE" * reads
        + " --columns-from MANIFEST" * ("columns" in recipe.modalities),
        parts,
        f"Training audio: {AUDIO[inputs.audio]}." + f" Training transcripts: {inputs.transcripts}." * reads,
        *([escaped(" ".join([f"It learned from {facts.size()}.", *facts.sentences()]))] if facts else []),
        *[POOLED] * bool(facts and facts.pooled),
        *([facts.threshold.sentence()] if facts and facts.threshold else []),
        *_scores(card, results, names),
        "This folder holds no ids, text or recordings. Weights can still carry traces of the speakers that they were "
        "trained on, so check the corpus's agreement before sharing it.",
        f"`{paths.CARD}` holds a hash of each training recording, so that `score` can refuse it. Someone who has one "
        "of those files can confirm that it was used.",
    ]
    lines.append(f"Any `{paths.LIMITS}` holds means and percentiles of the training set, for `predict`'s warnings.")
    if any("tfidf" in member.architecture.sections for member in recipe.members):
        lines.append(
            "It holds hashes of the training transcripts' words, which can confirm that a guessed word was said."
        )
    if reference and reference.ranges:
        group = "training speakers" if genotype.task == "mmse" else "training controls"
        lines.append(f"`{paths.REFERENCE}` holds three percentiles of each marker among the {group}, for `explain`.")
    return "\n\n".join(lines) + "\n"


def _scores(card: Card, results: Results, names: tuple[str, ...]) -> list[str]:
    """Return the paragraphs and tables that say how well the model does, and what it beats."""
    if card.facts and card.facts.final:
        estimates = card.facts.estimates or [
            "No nested cross-validation of its search was found, so its score is unknown."
        ]
        return [
            "It is a final model, trained on everyone, so it has no test score of its own.",
            *map(escaped, estimates),
        ]
    rows = [[HEADINGS.get(name, name), cell(name, entry.model_dump())] for name, entry in results.test.items()]
    if not rows:
        return ["No test recording had a label, so the model was not scored."]
    note = "Mean ± standard deviation over seeds, and the 95% interval over speakers."
    kind = "Synthetic" if card.synthetic else "Measured"
    tables = [Table(f"{kind} results on {results.speakers} test speakers", ["Metric", "Result"], rows, [note])]
    tables += [clinical_table(results.clinical, names, kind.lower())] if results.clinical else []
    verdict = "\n".join(f"- {escaped(line)}" for line in results.verdict if line.startswith(OPENINGS))
    return [*(table.markdown().strip() for table in tables), *[verdict] * bool(verdict)]


def _families(genotype: Genotype, recipe: Recipe, revisions: dict[str, str]) -> str:
    """Return the part of the model card that lists an ensemble's members by family, and each encoder once."""
    lines = [f"{how_combined(genotype)} By family, they are:", ""]
    for family in families_of(genotype):
        several, heading = len(family.lines) > 1, f"- {family.name}, {family.weight:.0%} of the weight:"
        lines += [heading, *(f"  - {line}" for line in family.lines)] if several else [f"{heading} {family.lines[0]}"]
    encoders = dict.fromkeys(
        f"- {one.branch.role()}: `{one.model}`, revision `{revisions.get(label)}`"
        for label, one in recipe.encoders.items()
    )
    return "\n".join([*lines, *["", "They read these pretrained models:", ""] * bool(encoders), *encoders])


def _parts(recipe: Recipe, revisions: dict[str, str]) -> list[str]:
    """Return a line of the model card for each branch and fusion of each member."""
    lines = []
    for number, (settings, share) in enumerate(zip(recipe.members, recipe.shares, strict=True)):
        architecture = settings.architecture
        parts = [
            f"{section}: `{branch.encoder}`, revision `{revisions.get(recipe.label(number, section))}`"
            if branch.encoder
            else f"{section}: {', '.join(branch.describe())}"
            for section, branch in architecture.sections.items()
        ]
        parts += [f"fusion: {architecture.fusion.operator}"] if architecture.fusion else []
        parts += ["learner: linear"] * (settings.learner == "linear")
        lines += [f"member {number + 1}, weight {share:.2f}: {'; '.join(parts)}"] if len(recipe.members) > 1 else parts
    return lines
