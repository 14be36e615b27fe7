import json
from pathlib import Path

import pytest

from search_spaces.errors import InputError
from search_spaces.genotype import parse_genotype, read_genotype

STORED = Path(__file__).with_name("format_1.json")


def test_a_stored_genotype_of_format_1_opens_whole():
    stored, found = json.loads(STORED.read_text()), read_genotype(STORED).model_dump(mode="json")
    old, (member,) = stored["architecture"], found["members"]
    speech = {key: value for key, value in old["speech"].items() if key != "kind"}
    assert member["architecture"] == {
        "task": old["task"],
        "branches": {
            "cells": speech | {"image": speech["image"] | {"window": 0}},
            "text": old["text"] | {"layer": "last"},
        },
        "fusion": old["fusion"],
        "head": old["head"] | {"speech_weight": 0},
    }
    left_out = {"kind": "gradient", "keep": "best", "mask_share": 0.15, "crops": 2}
    assert member["learner"] | found["training"] == stored["training"] | left_out
    assert stored["provenance"].items() <= found["provenance"].items()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 3', "newer dementia-nas"),
        ('"format": 1', '"formats": 1', "formats: unknown key"),
        ('"sep_conv_3x3"', '"os.system"', "os.system"),
        ('"depth": 8', '"depth": 100000', "depth"),
        ('"rate": 0.001', '"rate": NaN', "rate"),
        ('"sep_conv_3x3", 0', '"sep_conv_3x3", 4', "does not precede"),
        ('["sep_conv_3x3", 0], ', "", "edges and needs 8"),
        ("}", "", "not valid JSON"),
    ],
)
def test_a_damaged_genotype_is_refused_with_the_cause(tmp_path, old, new, cause):
    text = json.dumps(json.loads(STORED.read_text()))
    assert old in text
    (path := tmp_path / "damaged.json").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=f"damaged.json.*{cause}"):
        read_genotype(path)


def edited(values, key, value):
    values = place = json.loads(json.dumps(values))
    *path, last = key.split(".") if isinstance(key, str) else key
    for name in path:
        place = place[name]
    place[last] = value
    return values


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("architecture.speech.depth", 0, "architecture.speech.depth: Input should be greater"),
        ("architecture.speech.image.sise", 64, "architecture.speech.image.sise: unknown key"),
        ("architecture.speech.kind", "text", "architecture.speech.kind: must be cells or ssl or timm"),
        ("architecture.text", {"kind": "ssl"}, "architecture.text.kind: must be text"),
        ("architecture.ssl", {"kind": "timm"}, "architecture.ssl.kind: must be ssl"),
        ("architecture", {"ssl": {}}, "architecture.ssl: it goes only beside"),
        ("architecture.fusion", None, "architecture.fusion: a model that reads both"),
        ("architecture.fusion.width", 7, "architecture.fusion.width: "),
        ("architecture.head", [], "architecture.head: expected a table"),
        ("architecture.branches", {"tfidf": {}}, "architecture.branches: unknown key"),
        ("training.rate", "fast", "training.rate: "),
        ("training.seeds", 0, "training.seeds: "),
        ("training.kind", "linear", "training.kind: unknown key"),
        ("members", [], "members: unknown key"),
    ],
)
def test_a_fault_in_format_1_is_named_as_the_file_spells_it(key, value, cause):
    with pytest.raises(InputError, match=f"^mine.json: {cause}[^;]*$"):
        parse_genotype(edited(json.loads(STORED.read_text()), key, value), "mine.json")


def test_a_hand_written_format_1_takes_the_defaults_of_its_time():
    written = {"format": 1, "architecture": {"speech": {"kind": "timm", "image": {"size": 64}}, "ssl": {}}}
    timm, ssl = parse_genotype(written, "").members[0].architecture.branches.values()
    assert (timm.fine_tune, timm.image.size, timm.image.hop, ssl.pooling) == (False, 64, 1024, "statistics")


def test_a_fault_in_the_only_member_is_the_only_one_reported():
    values = read_genotype(STORED).model_dump(mode="json")
    with pytest.raises(InputError, match="^mine.json: members.0.weight: [^;]*$"):
        parse_genotype(edited(values, ["members", 0, "weight"], 0), "mine.json")
    with pytest.raises(InputError, match="^mine.json: a genotype needs a member"):
        parse_genotype(edited(values, "members", []), "mine.json")


@pytest.mark.parametrize("version", [1, 2])
def test_a_value_of_any_type_in_any_place_is_read_or_refused(version):
    def places(node, path=()):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node[:1]):
            yield (*path, name)
            yield from places(child, (*path, name)) if isinstance(child, dict | list) else ()

    values = json.loads(STORED.read_text()) if version == 1 else read_genotype(STORED).model_dump(mode="json")
    for path in places(values):
        for value in (None, -1, "x", [], [[]], {}, {"x": 1}):
            try:
                parse_genotype(edited(values, path, value), "mine.json")
            except InputError as error:
                assert str(error).startswith("mine.json: ")
