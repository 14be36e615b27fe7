"""Baselines: simpler models, fitted on the same splits as the model that they are set beside. Loads without torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.config.presets import PRESETS
from experiments.config.recipe import Recipe
from experiments.config.settings import Settings
from experiments.console import say
from experiments.runs import paths
from experiments.runs.migration import folder_for
from experiments.runs.revisions import revisions
from search_spaces.architecture import Architecture
from search_spaces.branches.base import Branch
from search_spaces.branches.markers import LanguageBranch, MarkersBranch
from search_spaces.branches.ssl import SslBranch
from search_spaces.encoders.families import family_of
from search_spaces.encoders.pretrained import NO_MODEL
from search_spaces.errors import InputError, ModelUnavailable
from search_spaces.genotype import Member
from search_spaces.learners import Ridge
from search_spaces.spec import unknown

if TYPE_CHECKING:
    import pandas as pd

    from experiments.features.store import Features
    from experiments.training.protocols import Part
    from experiments.training.runtime import Runtime

TERMS_INVERSE_PENALTY = 10  # TF-IDF rows have length 1, so they need a weaker penalty than standardised columns

TITLES = {
    "tfidf": "TF-IDF with logistic regression",
    "probe": "frozen speech probe",
    "markers": "markers alone",
    "covariates": "the covariates alone",
    "bert": "fine-tuned BERT",
    "timm": "pretrained timm CNN",
    "darts_v2": "DARTS_V2 cells",
    "random_cells": "random cells",
}
MODALITY = {
    name: "text" if name in ("tfidf", "bert") else "speech" for name in TITLES if name not in ("markers", "covariates")
}
TAKE_MODELS = "probe", "bert", "timm"


def chosen_baselines(option: str | None) -> list[str]:
    """Return the baselines that ``option`` names, which is "all" or names joined by commas."""
    known = [name for name in TITLES if name != "covariates"]  # which runs whenever columns are named
    names = known if option == "all" else [name.strip() for name in (option or "").split(",") if name.strip()]
    for name in names:
        if name not in known:
            raise unknown("baseline", name, [*known, "all"])
    return names


@dataclass(frozen=True)
class Baselines:
    """The baselines of one model.

    Attributes:
        recipe: The model, whose protocol, encoders and images the baselines share.
        models: The pretrained model that the user named for a baseline, by the baseline's name.
        searched: The encoder that the model's search read, by modality. It serves where the model has none itself.
        columns: The same for the user's columns, which are the covariates.
    """

    recipe: Recipe
    models: Mapping[str, str] = field(default_factory=dict)
    searched: Mapping[str, str] = field(default_factory=dict)
    columns: Branch | None = None

    @property
    def covariates(self) -> Branch | None:
        """The branch of the columns that were named, unless the model reads nothing else."""
        own = (member.architecture.branches.get("columns") for member in self.recipe.members)
        return next(filter(None, own), self.columns) if self.recipe.modalities != {"columns"} else None

    def _encoder(self, modality: str) -> Branch | None:
        return next((one.branch for one in self.recipe.encoders.values() if one.branch.role() == modality), None)

    def cheap(self, has_text: bool) -> list[str]:
        """Return the quick baselines: TF-IDF if the corpus ``has_text``, a probe, markers and covariates."""
        encoder = self._encoder("speech")
        cached = getattr(encoder, "tuned_layers", 0) != "all" if encoder else "speech" in self.searched
        heard = self.recipe.modalities - {"columns"}
        names = ["tfidf"] * has_text + ["probe"] * (cached and "speech" in heard) + ["markers"] * bool(heard)
        return names + ["covariates"] * bool(self.covariates)

    def available(self, asked: Sequence[str], has_text: bool) -> list[str]:
        """Return the cheap baselines for a corpus that ``has_text``, and those ``asked`` for.

        Their encoders are fetched now, so that none fails after the training.
        """
        names = list(dict.fromkeys([*self.cheap(has_text), *asked]))
        if unused := self.models.keys() - set(names):
            raise InputError(f"--baseline-model names {', '.join(unused)}, which --baselines does not run")
        own = {one.model for one in self.recipe.encoders.values()}
        for name in [name for name in names if name in ("probe", "bert")]:
            baseline = Recipe((self.settings(name),))
            (model,) = (one.model for one in baseline.encoders.values())
            try:
                revisions(baseline)
            except ModelUnavailable:
                if name in asked or name in self.models or model in own:
                    raise
                say(f"The {name} baseline is left out, because the search's encoder, {model}, cannot be loaded here.")
                names.remove(name)
            else:
                if model not in own:
                    say(f"The {name} baseline reads {model}.")
        return names

    def rivals(self, name: str) -> list[Member]:
        """Return the ridge models of the baseline ``name``, of which the training speakers choose one.

        The probe has one for each layer of each speech encoder. Markers have one, for the modalities of the model.
        """
        choices: list[list[Branch]]
        if name == "covariates" and self.covariates:
            choices = [[self.covariates]]
        elif name == "markers":
            languages = (member.architecture.branches.get("language") for member in self.recipe.members)
            both = MarkersBranch(), next(filter(None, languages), LanguageBranch(model=NO_MODEL))
            choices = [[branch for branch in both if branch.modality in self.recipe.modalities] or [both[0]]]
        else:
            own = [one.branch for one in self.recipe.encoders.values() if one.branch.name == "ssl"]
            encoders: list[Any] = own if own and name not in self.models else [self.settings(name).branch("ssl")]
            choices = [
                [SslBranch(model=model, chunk_seconds=seconds, precision=precision, layer_mix="single", layer=layer)]
                for model, seconds, precision in dict.fromkeys(
                    (e.model, e.chunk_seconds, e.precision) for e in encoders
                )
                for layer in range(family_of(model).depth + 1)
            ]
        architectures = (
            Architecture(task=self.recipe.shared.task, branches={branch.name: branch for branch in branches})
            for branches in choices
        )
        return [Member(architecture=architecture, learner=Ridge()) for architecture in architectures]

    def settings(self, name: str, seed: int = 0) -> Settings:
        """Return the settings of the baseline ``name``. Each ``seed`` draws its own random cells."""
        from search_spaces.darts.derivation import DARTS_V2, random_cells

        shared, modality = self.recipe.shared, MODALITY[name]
        encoder = self._encoder(modality)
        model = self.models.get(name) or (encoder.encoder if encoder else self.searched.get(modality))
        own = {f"{modality}.model": model} if model else {}
        images = [member for member in self.recipe.members if "speech.image.size" in member.flat()][:1]
        image = {key: value for member in images for key, value in member.flat().items() if ".image." in key}
        changes: dict[str, Any]
        if name == "tfidf":
            changes = {"learner": "linear", "tfidf_branch": "instead", "linear.inverse_penalty": TERMS_INVERSE_PENALTY}
        elif name == "probe":
            changes = {"learner": "ridge", "speech.kind": "ssl", **own}
        elif name == "bert":
            changes = {"text.tuned_layers": "all", "text.standardize": False, "text.projection": 0, **own}
            changes |= {"training.epochs": min(8, shared.training.epochs), "training.keep": "best"}
        elif name == "timm":
            changes = {"speech.kind": "timm", "training.rate": 5e-4, **image}
            changes |= {"speech.model": self.models[name]} if name in self.models else {}
        else:
            changes = {"speech.cells": (DARTS_V2 if name == "darts_v2" else random_cells(seed)).model_dump()}
            if twin := next((member for member in self.recipe.members if member.architecture.cells), None):
                return twin.changed(changes)  # the same model in all but its cells
            changes |= image
        alike = {"task", "seed", *(f"training.{key}" for key in ("epochs", "keep", *dict(shared.protocol)))}
        same = {key: value for key, value in shared.flat().items() if key in alike}
        return PRESETS["darts-practical"].settings.changed(same | {"modalities": modality} | changes).with_whole_paths()

    def run(self, name: str, features: Features, parts: Sequence[Part], folder: Path, runtime: Runtime) -> pd.DataFrame:
        """Fit one baseline, and return its predictions.

        Args:
            name: The baseline.
            features: The recordings that the parts' rows index.
            parts: The rows of each model.
            folder: The run's folder, in which a network's finished parts are kept.
            runtime: Where it is fitted.
        """
        import numpy as np
        import pandas as pd

        from experiments.evaluation.best_ridge import best_ridge
        from experiments.evaluation.simple_models import linear_predictions
        from experiments.features import cache  # it loads NumPy, which a refusal should not wait for
        from experiments.training.jobs import complete
        from experiments.training.linear import LinearLearner
        from experiments.training.retraining import Refit

        if name in ("probe", "markers", "covariates"):  # these and TF-IDF are so quick that nothing is kept on disk
            return best_ridge(self.rivals(name), features, parts, runtime)
        if (settings := self.settings(name)).learner == "linear":
            learner, recordings = LinearLearner(settings.member, features, runtime), features.recordings
            columns = learner.columns(np.arange(len(recordings)))
            return linear_predictions(recordings, settings.task, parts, columns, learner.inverse_penalty)
        place: Callable[[Any, Any], Path] = lambda shape, _: paths.baseline_folder(folder, name, cache.digest(shape))  # noqa: E731
        runs = []
        for seed in sorted({part.seed for part in parts}):
            settings, mine = self.settings(name, seed), [part for part in parts if part.seed == seed]
            runs.append(Refit(Recipe((settings,)), features, mine, folder_for(settings, place)))
        complete({path: job for one in runs for path, job in one.jobs().items()}, runtime, TITLES[name])
        return pd.concat([one.run(runtime, TITLES[name]).predictions for one in runs], ignore_index=True)
