"""The speech recognisers: Whisper and CTC models. Each turns up to 30 s of audio into timed words."""

import hashlib
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from experiments.config.data import names
from experiments.corpus.recording import SAMPLE_RATE
from experiments.transcription.alignment import FRAME_SECONDS, token_ends
from experiments.transcription.linear import has_int8
from experiments.transcription.network import Checkpoint, Context, Decoder, Encoder
from experiments.transcription.speech import Word
from search_spaces.encoders import pretrained
from search_spaces.errors import InputError

OPTION = "--model"
TOKENS_PER_SECOND = 14  # No speech is this fast. The limit stops Whisper when it falls into a loop.
FIT_TOKENS = 40  # Enough to tell whether Whisper can write the speech in a language.
MULTILINGUAL_TOKENS = 51865  # The vocabulary of a model that knows only English is smaller.
# Whisper writes in the style of the text that came before. After this, it keeps more of an English speaker's fillers.
DISFLUENT = " So the other day um I went to uh the shop. It was um closed and I uh came back."
FILLERS, FILLER_BIAS = (" um", " uh"), 4.0  # It learned from text without them, so their logits are raised by this.
KEPT_CHUNKS = 40  # The most chunks whose states wait, after language detection, for their turn to be transcribed.


class Written(NamedTuple):
    """What Whisper's decoder wrote for one chunk."""

    tokens: list[int]  # Without the prompt and the end token.
    log_probabilities: list[float]  # Of those tokens, and of the end token if it was reached.
    attention: list[torch.Tensor]  # For each token, the alignment heads' attention to the audio: [heads, frames].


class Whisper:
    """A Whisper model, which writes the likeliest token at each step.

    Args:
        name: The model's name on the hub, or its folder.
        language: The language of the speech, as a code or an English name, or several joined by commas. With None,
            ``languages`` stays empty until the language has been detected.
        device: Where the model runs. An x86 CPU computes the linear layers in 8 bits, and other devices in float32.
    """

    def __init__(self, name: str, language: str | None, device: torch.device) -> None:
        from transformers.models.whisper.tokenization_whisper import LANGUAGES

        self.name, config = name, pretrained.config(name, OPTION)
        if config.activation_function != "gelu":
            raise pretrained.failure(name, OPTION, f"its activation is {config.activation_function}, not Whisper's")
        self.extractor = pretrained.load("WhisperFeatureExtractor", name, OPTION)
        self.tokenizer = pretrained.load("WhisperTokenizer", name, OPTION)
        self.special = self.tokenizer.get_added_vocab()
        if missing := {"<|startoftranscript|>", "<|notimestamps|>"} - self.special.keys():
            raise pretrained.failure(name, OPTION, f"its tokenizer lacks {min(missing)}")
        # Older fine-tuned models have no generation_config.json, or one that says nothing of languages.
        recent = (pretrained.locate(name, OPTION) / "generation_config.json").exists()
        file = "generation_config.json" if recent else "config.json"
        generation = pretrained.load("GenerationConfig", name, OPTION, config_file_name=file)
        self.multilingual = bool(getattr(generation, "is_multilingual", config.vocab_size >= MULTILINGUAL_TOKENS))
        tags = getattr(generation, "lang_to_id", None) or [f"<|{code}|>" for code in LANGUAGES]
        self.known = [tag.strip("<|>") for tag in tags if tag in self.special] if self.multilingual else ["en"]
        self.languages = self.codes(language if self.multilingual else language or "en")
        self.never, self.never_first = generation.suppress_tokens or [], generation.begin_suppress_tokens or []
        depth, heads = config.decoder_layers, config.decoder_attention_heads
        upper = [(layer, head) for layer in range(depth // 2, depth) for head in range(heads)]  # OpenAI's default.
        named = getattr(generation, "alignment_heads", None) or []  # A distilled model may name its teacher's.
        self.alignment_heads = named if named and all(layer < depth for layer, _ in named) else upper
        weights = Checkpoint(name, OPTION, device, has_int8(device))
        self.encoder = Encoder(weights, config.encoder_layers, config.encoder_attention_heads)
        self.decoder = Decoder(weights, depth, heads)
        self.verbatim = True  # Whether it is prompted to keep fillers.
        self._states: dict[bytes, torch.Tensor] = {}
        self._latest: tuple[bytes, Context] | None = None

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
        state, _ = self.decoder.step(self._context(samples, keep=True), self.special["<|startoftranscript|>"], 0)
        return self.decoder.output(state)[[self.special[f"<|{code}|>"] for code in self.known]].softmax(0).cpu().numpy()

    @torch.inference_mode()
    def fit(self, samples: np.ndarray, language: str) -> float:
        """Return the mean log-probability of the first tokens when ``samples`` are written in ``language``."""
        written = self._write(self._context(samples, keep=True), language, FIT_TOKENS, repeats=False)
        return float(np.mean(written.log_probabilities))

    @torch.inference_mode()
    def __call__(self, samples: np.ndarray, language: str | None = None) -> list[Word]:
        """Return the words in ``samples``, written in ``language`` or else in the first of ``languages``."""
        context, language = self._context(samples, keep=False), language or self.languages[0]
        prompt = self._prompt(language)
        most = min(10 + TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE, len(self.decoder.positions) - 8 - len(prompt))
        written = self._write(context, language, most, repeats=True, prompt=prompt)
        if len(written.tokens) == most:  # Repeats are barred only after a loop, since real ones are evidence.
            written = self._write(context, language, most, repeats=False)
        if not written.tokens:
            return []
        frames = max(int(len(samples) / SAMPLE_RATE / FRAME_SECONDS), 1)
        return self._words(written.tokens, token_ends(torch.stack(written.attention, 1)[..., :frames]))

    def _prompt(self, language: str) -> list[int]:
        """Return the tokens that are to seem written before speech in ``language``."""
        if not (self.verbatim and language == "en" and "<|startofprev|>" in self.special):
            return []
        return [self.special["<|startofprev|>"], *self.tokenizer.encode(DISFLUENT, add_special_tokens=False)]

    def _context(self, samples: np.ndarray, keep: bool) -> Context:
        """Encode ``samples``, unless that has been done. With ``keep``, their states are kept for a later call."""
        key = hashlib.sha256(samples.tobytes()).digest()
        if self._latest is None or self._latest[0] != key:
            self._latest = None  # This frees hundreds of megabytes before as many are taken again.
            if (states := self._states.get(key)) is None:
                mel = self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
                states = self.encoder(mel[0])
            if keep and len(self._states) < KEPT_CHUNKS:
                self._states[key] = states
            self._latest = key, self.decoder.context(states)
        if not keep:
            self._states.pop(key, None)
        return self._latest[1]

    def _write(self, context: Context, language: str, most: int, repeats: bool, prompt: Sequence[int] = ()) -> Written:
        """Decode up to ``most`` tokens after any ``prompt``. Without ``repeats``, no three in a row come twice."""
        tags = ["startoftranscript", *[language, "transcribe"] * self.multilingual, "notimestamps"]
        opening = [*prompt, *(self.special[f"<|{tag}|>"] for tag in tags)]
        for position, token in enumerate(opening):
            state, _ = self.decoder.step(context, token, position)
        written = Written([], [], [])
        spelt = (self.tokenizer.encode(word, add_special_tokens=False) for word in FILLERS if prompt)
        fillers = [ids[0] for ids in spelt if len(ids) == 1]
        tokens, never = written.tokens, torch.tensor(self.never, dtype=torch.long, device=state.device)
        while len(tokens) < most:
            logits = self.decoder.output(state).index_fill_(0, never, -torch.inf)
            logits[fillers] += FILLER_BIAS
            if not tokens:
                logits[self.never_first] = -torch.inf
            elif not repeats:
                logits[[tokens[n + 2] for n in range(len(tokens) - 2) if tokens[n : n + 2] == tokens[-2:]]] = -torch.inf
            log_probability, best = logits.log_softmax(0).max(0)
            written.log_probabilities.append(float(log_probability))
            if (token := int(best)) == self.tokenizer.eos_token_id:
                break
            state, attention = self.decoder.step(context, token, len(opening) + len(tokens))
            tokens.append(token)
            written.attention.append(torch.cat([attention[layer][head] for layer, head in self.alignment_heads]))
        return written

    def _words(self, tokens: list[int], ends: list[float]) -> list[Word]:
        """Join ``tokens``, which end at the seconds in ``ends``, into words."""
        tokenizer, words, pending, start = self.tokenizer, list[Word](), list[int](), 0.0
        for token, end in zip(tokens, ends, strict=True):
            if token >= tokenizer.eos_token_id:  # All special tokens come after it.
                continue
            pending.append(token)
            text = tokenizer.decode(pending, clean_up_tokenization_spaces=False)
            if text.endswith("\ufffd") and len(pending) < 4:  # It is part of a character.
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
