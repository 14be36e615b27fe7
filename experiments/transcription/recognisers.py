"""Whisper and CTC models, each as a function from up to 30 s of audio to timed words."""

import re
from functools import partial
from typing import Any

import numpy as np
import torch

from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.speech import Word
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError

OPTION = "--model"
TOKENS_PER_SECOND = 14  # beyond any speech: it stops Whisper when it falls into a loop


class Whisper:
    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        self.processor = pretrained.load("AutoProcessor", name, OPTION)
        self.model = pretrained.load("AutoModelForSpeechSeq2Seq", name, OPTION, dtype="float32").to(device)
        config, generation = self.model.config, self.model.generation_config
        if not getattr(generation, "alignment_heads", None):  # OpenAI's default: all heads of the upper layers
            layers, heads = range(config.decoder_layers // 2, config.decoder_layers), config.decoder_attention_heads
            generation.alignment_heads = [[layer, head] for layer in layers for head in range(heads)]
        multilingual = getattr(generation, "is_multilingual", False)
        known = [token.strip("<|>") for token in generation.lang_to_id] if multilingual else ["en"]
        code = TO_LANGUAGE_CODE.get(language.lower(), language.lower()) if language else None
        if code and code not in known:
            raise InputError(f"--language: {name} does not know '{language}'. Choose from: {', '.join(sorted(known))}.")
        self.settings: dict[str, Any] = {"task": "transcribe", "language": code} if multilingual else {}

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> list[Word]:
        inputs = self.processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt", return_attention_mask=True)
        most = min(10 + TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE, self.model.config.max_target_positions - 8)
        generate = partial(
            self.model.generate, **inputs.to(self.model.device), **self.settings, max_new_tokens=most, num_beams=1,
            return_token_timestamps=True, return_timestamps=False, force_unique_generate_call=True,
        )  # fmt: skip
        result = generate()
        if result["sequences"].shape[1] >= most:  # a loop. Only then are repeats barred, since real ones are evidence.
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
    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        if language:
            raise InputError(f"--language applies to Whisper. {name} transcribes the language that it was trained on.")
        self.extractor = pretrained.load("AutoFeatureExtractor", name, OPTION)
        self.tokenizer = pretrained.load("AutoTokenizer", name, OPTION)
        self.model = pretrained.load("AutoModelForCTC", name, OPTION, dtype="float32").to(device)

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray) -> list[Word]:
        inputs = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").to(self.model.device)
        ids = self.model(**inputs).logits[0].argmax(-1).tolist()
        step = len(samples) / SAMPLE_RATE / len(ids)
        words = self.tokenizer.decode(ids, output_word_offsets=True).word_offsets
        return [
            Word(re.sub("<[^>]*>", "", word["word"]).lower(), word["start_offset"] * step, word["end_offset"] * step)
            for word in words
        ]


def recogniser(name: str, language: str | None, device: torch.device, option: str = OPTION) -> Whisper | Ctc:
    config = pretrained.config(name, option)
    if config.model_type == "whisper":
        return Whisper(name, language, device)
    if any(kind.endswith("ForCTC") for kind in config.architectures or ()):
        return Ctc(name, language, device)
    raise pretrained.failure(name, option, "it is neither Whisper nor a model with a CTC head")
