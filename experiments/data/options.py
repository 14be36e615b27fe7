"""How a corpus is read: the ``data.*`` settings."""

from typing import Literal

from pydantic import Field

from search_spaces.genotype import Spec


class DataOptions(Spec):
    audio: Literal["participant", "whole"] = "participant"
    test_fraction: float = Field(0.3, gt=0, lt=1)  # set aside when the corpus has no test split
    split_seed: int = Field(0, ge=0, lt=2**31)
