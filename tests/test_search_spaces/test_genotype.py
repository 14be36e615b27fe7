import json
from pathlib import Path

import pytest

from search_spaces.errors import InputError
from search_spaces.genotype import read_genotype

STORED = Path(__file__).with_name("format_1.json")


def test_a_stored_genotype_of_format_1_opens_whole():
    assert read_genotype(STORED).model_dump(mode="json") == json.loads(STORED.read_text())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "newer dementia-nas"),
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
