from pathlib import Path

import pytest

from experiments.config.changes import SPEECH_MODEL
from experiments.config.presets import PRESETS
from experiments.config.recipe import Recipe, recipe_of
from experiments.config.reference import reference
from experiments.config.settings import Settings, catalogue, inactive
from search_spaces.darts.derivation import DARTS_V2
from search_spaces.errors import InputError
from search_spaces.genotype import parse_genotype
from search_spaces.provenance import Provenance


def test_the_settings_reference_is_current_and_every_setting_has_a_meaning():
    assert (Path(__file__).parents[3] / "docs" / "settings.md").read_text() == reference()
    assert all(setting.info.description for kind in ("cells", "timm") for setting in catalogue(kind).values())


@pytest.mark.parametrize("preset", PRESETS)
def test_rules_read_only_settings_that_are_fixed_or_drawn_first(preset):
    read = set()

    class Watched(dict):
        def __getitem__(self, key):
            read.add(key)
            return super().__getitem__(key)

    settings = PRESETS[preset].settings
    known = catalogue(settings.kind)
    for key in known.keys() - {"training.speech_rate", "training.text_rate"}:  # these ask a whole branch
        inactive(key, Watched(settings.flat()))
    assert read and all(known[key].rules.decides or known[key].rules.search == "never" for key in read)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_genotype_writes_every_field_and_gives_back_the_same_model(preset):
    settings = PRESETS[preset].settings
    settings = settings.changed({"speech.cells": DARTS_V2.model_dump()} if settings.searches_cells else {})
    written = Recipe((settings,)).genotype(Provenance()).model_dump(mode="json")
    (member,) = written["members"]
    assert written["format"] == 2 and {"keep", "mask_share", "crops"} <= member["learner"].keys()
    for name, branch in member["architecture"]["branches"].items():
        assert branch.keys() == type(settings.branch(name)).model_fields.keys()
    assert recipe_of(parse_genotype(written, "")).shared.member == settings.member


@pytest.mark.parametrize("preset", ["fusion-practical", "joint-practical"])
@pytest.mark.parametrize("section", ["speech", "ssl"])
def test_the_speech_encoder_answers_to_both_names_in_every_space(preset, section):
    encoder = PRESETS[preset].settings.changed({f"{section}.pooling": "max", f"{section}.model": "mine"}).branch("ssl")
    assert (encoder.pooling, encoder.model) == ("max", "mine")


def test_the_speech_model_goes_to_the_encoder_and_not_to_timm():
    joint = PRESETS["joint-practical"].settings.changed({"speech.kind": "timm", SPEECH_MODEL: "mine"})
    assert (joint.branch("ssl").model, joint.branch("timm").model) == ("mine", "resnet18.a1_in1k")
    assert joint.changed({"speech.model": "resnet50"}).branch("timm").model == "resnet50"
    assert Settings().changed({"speech.kind": "timm", SPEECH_MODEL: "resnet50"}).branch("timm").model == "resnet50"


def test_one_setting_cannot_get_two_values_under_its_two_names():
    with pytest.raises(InputError, match="speech.depth is given two values"):
        Settings().changed({"speech.depth": 4, "cells.depth": 8})
