"""The speech recognisers: Whisper and CTC models. Each turns up to 30 s of audio into timed words."""

import re
from functools import partial

import numpy as np
import torch

from experiments.config.data import names
from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.speech import Word
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError

OPTION = "--model"
TOKENS_PER_SECOND = 14  # No speech is this fast. The limit stops Whisper when it falls into a loop
FIT_TOKENS = 40  # Enough to tell whether Whisper can write the speech in a language.


class Whisper:
    """A Whisper model.

    Args:
        name: The model's name on the hub, or its folder.
        language: The language of the speech, as a code or an English name, or several joined by commas. With None,
            ``languages`` stays empty until the language has been detected.
        device: Where the model runs.
    """

    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        self.name = name
        self.processor = pretrained.load("AutoProcessor", name, OPTION)
        self.model = pretrained.load("AutoModelForSpeechSeq2Seq", name, OPTION, dtype="float32").to(device)
        config, generation = self.model.config, self.model.generation_config
        if not getattr(generation, "alignment_heads", None):  # OpenAI's default: all heads of the upper layers
            layers, heads = range(config.decoder_layers // 2, config.decoder_layers), config.decoder_attention_heads
            generation.alignment_heads = [[layer, head] for layer in layers for head in range(heads)]
        self.multilingual = bool(getattr(generation, "is_multilingual", False))
        self.known = [token.strip("<|>") for token in generation.lang_to_id] if self.multilingual else ["en"]
        self.languages = self.codes(language if self.multilingual else language or "en")

    def codes(self, language: str | None, option: str = "--language") -> list[str]:
        """Return the sorted codes of the languages in ``language``. A refusal of one names ``option``."""
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        codes = {name: TO_LANGUAGE_CODE.get(name.lower(), name.lower()) for name in names(language)}
        if unknown := [name for name, code in codes.items() if code not in self.known]:
            choices = ", ".join(sorted(self.known))
            raise InputError(f"{option}: {self.name} does not know '{unknown[0]}'. Choose from: {choices}.")
        return sorted(set(codes.values()))

    @torch.inference_mode()
    def identify(self, samples: np.ndarray) -> np.ndarray:
        """Return the probability that ``samples`` are spoken in each of the ``known`` languages."""
        generation, device = self.model.generation_config, self.model.device
        start = torch.tensor([[generation.decoder_start_token_id]], device=device)
        logits = self.model(self._features(samples), decoder_input_ids=start, use_cache=False).logits[0, -1]
        return logits[list(generation.lang_to_id.values())].softmax(0).cpu().numpy()

    @torch.inference_mode()
    def fit(self, samples: np.ndarray, language: str) -> float:
        """Return the mean log-probability of the first tokens when ``samples`` are written in ``language``."""
        result = self.model.generate(
            self._features(samples), task="transcribe", language=language, max_new_tokens=FIT_TOKENS, num_beams=1,
            no_repeat_ngram_size=3, return_dict_in_generate=True, output_scores=True, return_timestamps=False,
            force_unique_generate_call=True,
        )  # fmt: skip
        return float(torch.stack(result.scores).log_softmax(-1).amax(-1).mean())

    def _features(self, samples: np.ndarray) -> torch.Tensor:
        inputs = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return inputs.input_features.to(self.model.device)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, language: str | None = None) -> list[Word]:
        """Return the words in ``samples``, written in ``language`` or else in the first of ``languages``."""
        settings = {"task": "transcribe", "language": language or self.languages[0]} if self.multilingual else {}
        inputs = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
        most = min(10 + TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE, self.model.config.max_target_positions - 8)
        generate = partial(
            self.model.generate, **inputs.to(self.model.device), **settings, max_new_tokens=most, num_beams=1,
            return_token_timestamps=True, return_timestamps=False, force_unique_generate_call=True,
        )  # fmt: skip
        result = generate()
        if result["sequences"].shape[1] >= most:  # Repeats are barred only after a loop: real ones are evidence.
            result = generate(no_repeat_ngram_size=3)
        tokenizer, words, pending, start = self.processor.tokenizer, list[Word](), list[int](), 0.0
        for token, end in zip(result["sequences"][0].tolist(), result["token_timestamps"][0].tolist(), strict=True):
            if token >= tokenizer.eos_token_id:  # all special tokens come after it
                continue
            pending.append(token)
            text = tokenizer.decode(pending, clean_up_tokenization_spaces=False)
            if text.endswith("\ufffd") and len(pending) < 4:  # part of a character
                continue
            # Chinese and Japanese have no spaces, and a pause may follow any character.
            if not words or re.match(r"\s|[\u3040-\u9fff]", text):
                words.append(Word(text.strip(), start, end))
            else:
                last = words[-1]
                words[-1] = Word(last.text + text, last.start, end if re.search(r"\w", text) else last.end)
            pending, start = [], end
        return words


class Ctc:
    """A model with a CTC head, such as wav2vec 2.0, which writes the one language that it was trained on.

    Args:
        name: The model's name on the hub, or its folder.
        language: Must be None, since the language cannot be chosen.
        device: Where the model runs.
    """

    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        if language:
            raise InputError(f"--language applies to Whisper. {name} transcribes the language that it was trained on.")
        self.extractor = pretrained.load("AutoFeatureExtractor", name, OPTION)
        self.tokenizer = pretrained.load("AutoTokenizer", name, OPTION)
        self.model = pretrained.load("AutoModelForCTC", name, OPTION, dtype="float32").to(device)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> list[Word]:
        """Return the words in ``samples``."""
        inputs = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(self.model.device)
        ids = self.model(**inputs).logits[0].argmax(-1).tolist()
        step = len(samples) / SAMPLE_RATE / len(ids)
        words = self.tokenizer.decode(ids, output_word_offsets=True).word_offsets
        return [
            Word(re.sub("<[^>]*>", "", word["word"]).lower(), word["start_offset"] * step, word["end_offset"] * step)
            for word in words
        ]


def recogniser(name: str, language: str | None, device: torch.device, option: str = OPTION) -> Whisper | Ctc:
    """Load a speech recogniser of either kind.

    Args:
        name: The model's name on the hub, or its folder.
        language: The language or languages that Whisper is to write, if they are known.
        device: Where the model runs.
        option: The command-line option that names the model, for error messages.
    """
    config = pretrained.config(name, option)
    if config.model_type == "whisper":
        return Whisper(name, language, device)
    if any(kind.endswith("ForCTC") for kind in config.architectures or ()):
        return Ctc(name, language, device)
    raise pretrained.failure(name, option, "it is neither Whisper nor a model with a CTC head")
