"""Families of speech encoders, registered by the ``model_type`` in their Transformers configuration.

A family states a model's depth and width, how many frames it makes of a chunk, and how its states are computed. State 0
is the first layer's input, and state n is the output of layer n. Loads without torch.
"""

from typing import TYPE_CHECKING, Any

from search_spaces.encoders import pretrained

if TYPE_CHECKING:
    from torch import Tensor

    from search_spaces.encoders.speech_stack import Stack

OPTION = "--speech-model"


class SpeechFamily:
    """One speech encoder, named by ``model``, with its Transformers ``config``.

    A subclass gives ``frames`` and ``states``. Its models can then be used frozen, or be fine-tuned whole.
    """

    def __init__(self, model: str, config: Any) -> None:
        self.model, self.config = model, config

    @property
    def depth(self) -> int:
        """The number of layers."""
        return int(self.config.num_hidden_layers)

    @property
    def width(self) -> int:
        """The width of a frame."""
        return int(self.config.hidden_size)

    def frames(self, samples: int) -> int:
        """Return how many frames the encoder makes of a chunk of that many ``samples``, at 16 kHz."""
        raise NotImplementedError

    def states(self, network: Any, samples: Tensor) -> list[Tensor]:
        """Return all depth + 1 states [frames, width] of one chunk of ``samples``, by the Transformers ``network``."""
        raise NotImplementedError

    def stack(self, first: int | None = None, last: int | None = None) -> Stack:
        """Return a module that maps one chunk to a list of its states, up to state ``last`` or the top one.

        It reads state ``first`` and returns the states from there on, or reads the samples if ``first`` is None.
        """
        from search_spaces.encoders.speech_stack import WholeStack

        if first is not None:
            cause = "its layers cannot be tuned apart; tune all or none"
            raise pretrained.failure(self.model, OPTION, cause)
        return WholeStack(self, last)


class Wav2Vec2Family(SpeechFamily):
    """wav2vec 2.0 and the models that share its layout: HuBERT, XLS-R and WavLM."""

    @property
    def window(self) -> tuple[int, int]:
        """The samples that one frame sees, and the samples between frames."""
        size = hop = 1
        for kernel, stride in zip(self.config.conv_kernel, self.config.conv_stride, strict=True):
            size, hop = size + (kernel - 1) * hop, hop * stride
        return size, hop

    def frames(self, samples: int) -> int:
        """Return how many frames fit into that many ``samples``. A shorter chunk is padded to give one."""
        size, hop = self.window
        return max(samples - size, 0) // hop + 1

    def stack(self, first: int | None = None, last: int | None = None) -> Stack:
        """Return the layers from state ``first``, or from the samples, to state ``last``."""
        from search_spaces.encoders.speech_stack import SpeechStack

        return SpeechStack(self, first, last)


class WhisperFamily(SpeechFamily):
    """The encoder of Whisper, without its decoder."""

    HOP, LEAST_SAMPLES = 160, 400  # between the frames of its spectrogram, and in one of them

    @property
    def depth(self) -> int:
        """The number of the encoder's layers."""
        return int(self.config.encoder_layers)

    def frames(self, samples: int) -> int:
        """Return how many frames it makes of that many ``samples``: one for every two of the spectrogram."""
        return (max(samples, self.LEAST_SAMPLES) // self.HOP + 1) // 2

    def stack(self, first: int | None = None, last: int | None = None) -> Stack:
        """Return the layers from state ``first``, or from the samples, to state ``last``."""
        from search_spaces.encoders.whisper import WhisperStack

        return WhisperStack(self, first, last)


OWN_FAMILIES: dict[str, type[SpeechFamily]] = dict.fromkeys(("hubert", "wav2vec2", "wavlm"), Wav2Vec2Family)
OWN_FAMILIES["whisper"] = WhisperFamily
FAMILIES = dict(OWN_FAMILIES)  # plug-ins add theirs


def family_of(model: str, option: str = OPTION) -> SpeechFamily:
    """Return the family of the speech encoder ``model``, named by ``option``, or refuse one of an unknown type."""
    config = pretrained.config(model, option)
    if config.model_type not in FAMILIES:
        cause = f"it is a {config.model_type} model, and not one of {', '.join(FAMILIES)} or a plug-in's family"
        raise pretrained.failure(model, option, cause)
    return FAMILIES[config.model_type](model, config)
