"""Word attributions of members that read several layers of one encoder, against Captum's."""

from types import SimpleNamespace

import pytest
import torch
from captum.attr import IntegratedGradients
from transformers import AutoModel

from search_spaces.branches.findings import Probe
from search_spaces.branches.text import TextBranch
from search_spaces.branches.text.explanation import Reader, explain_together
from search_spaces.encoders.text import pool_windows, tokenize, tokenizer_of
from tests import tiny

TEXT = "the boy uh takes a cookie . um the girl thing water ."  # whose two windows differ in length
READ = [(0, "mean"), (1, "cls"), ("all", "mean"), ("last", "cls")]


@pytest.mark.parametrize(("family", "read"), [("Bert", READ), ("DistilBert", READ), ("Roberta", READ[1:2])])
def test_one_integration_gives_the_sum_of_what_captum_gives_each_layer(tmp_path, family, read):
    model, store = tiny.text_model(tmp_path, family), SimpleNamespace(texts=[TEXT], device=torch.device("cpu"))
    network, tokenizer, readers = AutoModel.from_pretrained(model).eval(), tokenizer_of(model), []
    for number, (layer, pooling) in enumerate(read):
        branch, slopes = TextBranch(model=model, layer=layer, pooling=pooling, max_tokens=9), torch.randn(48) / 4
        outputs = [lambda given, slopes=slopes: (given @ slopes[: given.shape[1]]).tanh()]
        modules = [SimpleNamespace(sequences=False)] * (layer == "last")  # which stands for a network
        readers.append(Reader(1 / (number + 1), branch, Probe(store, None, outputs, modules, None, None, print)))
    ids, lengths = tokenize(branch, TEXT)

    def output(embeddings):
        windows = [network(inputs_embeds=part, output_hidden_states=True) for part in embeddings.split(lengths, 1)]
        total = 0
        for share, branch, probe in readers:
            layers = {"all": [0, 1, 2], "last": [2]}.get(branch.layer, [branch.layer])
            states = [[one.hidden_states[n].transpose(0, 1) for one in windows] for n in layers]
            total += share * probe.outputs[0](torch.cat([pool_windows(one, branch.pooling) for one in states], 1))
        return total

    table, special = network.get_input_embeddings(), (ids == tokenizer.cls_token_id) | (ids == tokenizer.sep_token_id)
    absent = table(torch.where(special, ids, tokenizer.unk_token_id))
    expected = IntegratedGradients(output).attribute(table(ids)[None], absent[None], n_steps=32)[0].sum(1)[~special]
    found = explain_together(readers) if len(readers) > 1 else branch.explain(readers[0].probe).words
    assert found.attributions == pytest.approx(expected.tolist(), abs=0.01 * expected.abs().max().item())
