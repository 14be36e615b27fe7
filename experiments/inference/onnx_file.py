"""Writes a speech-only model of cells as an ONNX file, which runs without Python, torch or this package."""

import io
import warnings

from experiments.runs.model_folder import ModelFolder
from search_spaces.errors import InputError

OPSET = 17


def check_exportable(model: ModelFolder) -> None:
    """Refuse a ``model`` that is not one member whose only branch is of cells."""
    members = model.genotype.members
    read = dict.fromkeys(name for member in members for name in member.architecture.branches)
    if len(members) > 1 or not model.genotype.has_cells or len(read) > 1:
        raise InputError(
            f"{model.path}: --onnx needs one member that reads only cells, and this model has {len(members)}, with "
            f"{', '.join(read)}. Search with --space darts_speech --modalities speech."
        )
    if model.genotype.training.protocol == "vote" and model.genotype.task != "mmse":
        raise InputError(f"{model.path}: --onnx cannot count votes. Retrain with --set training.protocol=average.")


def onnx_bytes(model: ModelFolder) -> bytes:
    """Return the ONNX file of ``model``: from ``waveform`` [1, samples] at 16 kHz to ``output`` [1, outputs]."""
    import torch

    from experiments.corpus.recording import SAMPLE_RATE, Recording
    from experiments.corpus.sources import DEMO
    from experiments.features.store import Features
    from experiments.inference.ensemble import fitted
    from experiments.inference.waveform_graph import WaveformModel
    from experiments.training.runtime import CPU

    # A learner is made for some recordings. Nothing of this one stays in the file.
    features = Features([Recording("", "", DEMO.parent / "audio" / "demo01.ogg")], CPU.device)
    graph = WaveformModel([one.snapshot() for one in fitted(model, 0, features, CPU)]).eval()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            graph,
            (torch.randn(1, 3 * SAMPLE_RATE),),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=["waveform"],
            output_names=["output"],
            dynamic_axes={"waveform": {1: "samples"}},
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()
