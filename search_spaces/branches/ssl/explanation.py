"""Which chunks, layers and frames of a speech encoder gave one recording its output."""

import torch
from torch import Tensor

from search_spaces.branches.findings import Findings, Probe
from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.ssl.module import SslModule
from search_spaces.branches.ssl.source import layer_plan


@torch.no_grad()
def explain_speech(branch: SslBranch, probe: Probe) -> Findings:
    """Return the output of ``probe`` for each chunk alone, and the weights that ``branch`` learned."""
    if isinstance(probe.inputs, Tensor):  # pooled already, so each chunk is pooled alone from the cache
        chunks = probe.store.speech_chunk_statistics(0, branch, layer_plan(branch).groups)
        alone: list[object] = list(chunks[:, None, :, branch.pooled_parts].flatten(3))
    else:
        alone = [[[chunk]] for chunk in probe.inputs[0]]
    maps = {"chunks": torch.stack([probe.output(inputs) for inputs in alone])}
    found = [_weights(module, probe) for module in probe.modules]
    for name in found[0] if found else ():
        maps[name] = torch.stack([one[name] for one in found]).mean(0)
    return Findings(maps)


def _weights(module: SslModule, probe: Probe) -> dict[str, Tensor]:
    pooled, frames = module.pooled(probe.inputs)
    mix = module.mix(pooled)[0] if module.mix else pooled.new_ones(1)
    found = {"layers": mix} if module.mix else {}
    if module.attention and probe.attention is None:
        found["time"] = torch.cat([mix @ module.attention.weights(chunk) for chunk in frames[0]]) / len(frames[0])
    return found
