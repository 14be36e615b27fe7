"""The parts of a supernet: specifications with choices left open. They are never stored. Loads without torch."""

from search_spaces.genotype import CellsSpeech, Fusion, SslSpeech

POOLED_PARTS = {"mean": [0], "statistics": [0, 1], "attentive": [0, 1], "max": [2]}  # of mean, deviation and maximum


class PartialCells(CellsSpeech):
    """PC-DARTS's supernet."""


class RelaxedFusion(Fusion):
    operators: tuple[str, ...]


class RelaxedSsl(SslSpeech):
    """Of a frozen encoder. An empty tuple leaves that setting as it is."""

    section: str  # of the settings: speech or ssl
    poolings: tuple[str, ...] = ()
    layers: tuple[int, ...] = ()


def pooled_parts(spec: SslSpeech) -> list[int]:
    return [0, 1, 2] if isinstance(spec, RelaxedSsl) and spec.poolings else POOLED_PARTS[spec.pooling]
