"""Coherence and surprisal, which a small causal language model gives for an English transcript."""

from itertools import pairwise

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy
from torch.nn.utils.rnn import pad_sequence

from experiments.features.markers.english import is_content
from search_spaces.encoders import pretrained

OPTION = pretrained.option_of("language")
CONTEXT = 32  # Tokens. A longer sentence is scored in pieces, so that surprisal does not fall with length.
BATCH = 8  # Pieces.


class LanguageModel:
    """The causal language model ``name``, loaded on ``device``."""

    def __init__(self, name: str, device: torch.device) -> None:
        model, report = pretrained.load("AutoModelForCausalLM", name, OPTION, dtype="float32", output_loading_info=True)
        self.model, self.device = model.eval().requires_grad_(False).to(device), device
        self.tokenizer = pretrained.load("AutoTokenizer", name, OPTION)
        firsts = self.model(torch.tensor([[0, 1], [0, 2]], device=device)).logits[:, 0]
        if report["missing_keys"] or not torch.allclose(firsts[0], firsts[1], rtol=1e-4, atol=1e-4):
            raise pretrained.failure(name, OPTION, "it is not a model that predicts the next word, as GPT-2 is")
        marks = self.tokenizer.bos_token_id, self.tokenizer.eos_token_id
        if (start := next((mark for mark in marks if mark is not None), None)) is None:
            raise pretrained.failure(name, OPTION, "its tokenizer has no token that starts or ends a text")
        self.start, self.vectors = start, self.model.get_input_embeddings().weight
        self.centre = self.vectors.mean(0)

    def _ids(self, text: str) -> Tensor:
        ids = self.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        return torch.tensor(ids, dtype=torch.int64, device=self.device)

    def surprisal(self, sentences: list[list[str]]) -> float:
        """Return the bits for each word of ``sentences``, which are scored one by one in one style of writing."""
        texts = (regex.sub(r"^.|\bi\b", lambda found: found[0].upper(), " ".join(words)) for words in sentences)
        pieces = sorted((piece for text in texts for piece in self._ids(text).split(CONTEXT)), key=len)
        nats = 0.0
        for first in range(0, len(pieces), BATCH):
            targets = pad_sequence(pieces[first : first + BATCH], batch_first=True, padding_value=-100)
            inputs = targets.roll(1, 1).clamp(min=0)  # The padding comes last, where no word can attend to it.
            inputs[:, 0] = self.start
            logits = self.model(inputs, use_cache=False).logits
            nats += cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="sum").item()
        return nats / np.log(2) / sum(map(len, sentences))

    def coherence(self, sentences: list[list[str]]) -> float:
        """Return the mean cosine between neighbouring ``sentences``, each as its content words' mean embedding."""
        contents = filter(None, ("".join(f" {word}" for word in words if is_content(word)) for words in sentences))
        means = [self.vectors[self._ids(content)].mean(0) - self.centre for content in contents]
        cosines = [cosine_similarity(one, other, 0).item() for one, other in pairwise(means)]
        return float(np.mean(cosines)) if cosines else np.nan
