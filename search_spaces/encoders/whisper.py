"""Runs Whisper's encoder on one chunk, from any layer to any later one.

Whisper was trained on 30 s of audio, padded with silence, and Transformers insists on that length. Here the layers
attend to the real frames alone, so a short chunk costs only its share.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from search_spaces.encoders import pretrained
from search_spaces.encoders.families import OPTION, WhisperFamily
from search_spaces.encoders.precision import output
from search_spaces.encoders.speech_stack import LayeredStack


class WhisperStack(LayeredStack):
    """The encoder layers of a model of the Whisper ``family``, from state ``first`` to state ``last``.

    If ``first`` is None, it reads the samples. The top state includes the final norm.
    """

    def __init__(self, family: WhisperFamily, first: int | None = None, last: int | None = None) -> None:
        super().__init__()
        encoder = pretrained.encoder(family.model, OPTION).encoder
        self.layers, self.most_frames = encoder.layers[first:last], family.config.max_source_positions
        self.top_norm = encoder.layer_norm if last in (None, family.depth) else nn.Identity()
        if first is None:
            self.extractor = pretrained.load("AutoFeatureExtractor", family.model, OPTION)
            self.conv1, self.conv2 = encoder.conv1, encoder.conv2
            self.register_buffer("positions", encoder.embed_positions.weight.detach(), persistent=False)

    def embedded(self, samples: Tensor) -> Tensor:
        """Return state 0 [frames, width] of one chunk of ``samples``."""
        extractor = self.extractor
        heard = F.pad(samples, (0, max(WhisperFamily.LEAST_SAMPLES - len(samples), 0))).cpu().numpy()
        mel = extractor(heard, sampling_rate=extractor.sampling_rate, padding="longest", truncation=False)
        x = torch.as_tensor(mel["input_features"][0], device=samples.device)
        x = F.gelu(self.conv2(F.gelu(self.conv1(x)))).T
        return x + self.get_buffer("positions")[torch.arange(len(x), device=x.device) % self.most_frames]

    def above(self, x: Tensor) -> list[Tensor]:
        """Return the first state ``x`` [chunks, frames, width], and every later one.

        Whisper has positions for 30 s, so each 30 s of a longer chunk attends to itself alone.
        """
        states = [x]
        for layer in self.layers:
            states.append(torch.cat([output(layer(part, None)) for part in states[-1].split(self.most_frames, 1)], 1))
        states[-1] = self.top_norm(states[-1])
        return states
