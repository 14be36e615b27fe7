"""Word attributions against Captum's integrated gradients on Transformers' own model, and against a closed form."""

import copy
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from captum.attr import IntegratedGradients
from transformers import AutoModel

from fusion.operators import OPERATORS, Stream
from search_spaces.branches.findings import Probe
from search_spaces.branches.text import TextBranch, explanation
from search_spaces.branches.text.integration import NODES, PIECES, integrate
from search_spaces.encoders.text import Tokens, pool_windows, tokenize, tokenizer_of
from tests import tiny

TEXT = "the boy uh takes a cookie . um the girl thing water ."


def signed_root(values):
    return values * torch.rsqrt(values.abs() + 1e-8)


def test_the_poles_of_a_signed_square_root_cost_no_steps():
    slopes, offsets = torch.linspace(0.5, 3, 12), torch.linspace(-0.4, -1.7, 12)
    found = integrate(lambda x: slopes * x**2 + offsets, lambda h: signed_root(h).sum(1), torch.zeros(12), 6)
    exact = signed_root(slopes + offsets) - signed_root(offsets)  # since each input has a term of its own
    torch.testing.assert_close(found.attributions, exact, rtol=0.05, atol=0)
    assert (found.steps, found.change) == (PIECES * NODES, pytest.approx(float(exact.sum())))


@pytest.mark.parametrize("batch", [1, 7, 100])
def test_jumps_that_cancel_between_the_first_steps_are_found(batch):
    def encode(x):
        return torch.stack([x[:, 0], ((x[:, 1] - 0.29) * 600).tanh(), -((x[:, 2] - 0.66) * 600).tanh()], 1)

    found = integrate(encode, lambda states: states.sum(1), torch.zeros(3), batch)
    assert found.attributions.tolist() == pytest.approx([1, 2, -2], abs=0.03)


def test_rounding_is_not_refined_where_the_input_has_no_effect():
    found = integrate(lambda x: 0 * x + 1e-6 * torch.randn_like(x), lambda states: states.sum(1), torch.zeros(3), 6)
    assert (found.attributions.tolist(), found.steps) == ([0, 0, 0], PIECES * NODES)


def decide(stream, direction, plain):
    values = stream.sequences[0].square().mean(0) if stream.sequences else stream.vector[0]
    output = (values @ direction).tanh()[None]
    return output if not plain or output.isfinite() else -output  # a branch on a value, which vmap cannot follow


def plain_attributions(branch, network, module, head):
    """Captum's attributions to each token's embedding, where ``module`` only pools and projects."""
    ids, lengths = tokenize(branch, TEXT)
    table, tokenizer = network.get_input_embeddings(), tokenizer_of(branch.model)
    special = (ids == tokenizer.cls_token_id) | (ids == tokenizer.sep_token_id)

    def output(embeddings):
        by_window = [network(inputs_embeds=part).last_hidden_state for part in embeddings.split(lengths, 1)]
        copies = [[window[n] for window in by_window] for n in range(len(embeddings))]
        if module.sequences:
            return torch.cat([head(module([Tokens(torch.cat(windows), lengths)])) for windows in copies])
        return torch.cat([head(module(pool_windows(windows, branch.pooling)[None])) for windows in copies])

    absent = table(torch.where(special, ids, tokenizer.unk_token_id))
    return IntegratedGradients(output).attribute(table(ids)[None], absent[None], n_steps=32)[0].sum(1)[~special]


@pytest.mark.parametrize(
    ("family", "tuned", "pooling", "reads"),
    [
        ("Bert", 0, "cls", "vectors"),
        ("Bert", 0, "mean", "one vector"),
        ("Bert", 0, "cls", "tokens"),
        ("Bert", 1, "cls", "vectors"),
        ("Bert", 2, "mean", "tokens"),
        ("Bert", "all", "cls", "tokens"),
        ("Bert", "all", "mean", "vectors, with no memory"),
        ("Roberta", 0, "cls", "vectors"),
        ("DistilBert", 0, "mean", "vectors, with no memory"),
        ("DistilBert", 1, "cls", "vectors"),
    ],
)
def test_words_get_what_captum_gives_them(tmp_path, monkeypatch, family, tuned, pooling, reads):
    if "no memory" in reads:
        monkeypatch.setattr(explanation, "KEPT_BYTES", 0)
    model = tiny.text_model(tmp_path, family)
    branch = TextBranch(model=model, tuned_layers=tuned, pooling=pooling, max_tokens=9, projection=0)
    modules, outputs, expected = [], [], []
    for _ in range(2):  # seeds, which share only what is frozen
        network = AutoModel.from_pretrained(model).eval().requires_grad_(False)
        with monkeypatch.context() as patch:
            patch.setattr("search_spaces.encoders.pretrained.encoder", lambda *_, network=network: network)
            module = branch.build(reads == "tokens").eval()
        for weight in module.encoder.parameters() if tuned else ():
            weight.data += 0.1 * torch.randn_like(weight) * (weight.requires_grad or family == "Bert")
        head, bare = partial(decide, direction=torch.randn(16) / 4, plain=reads == "one vector"), copy.copy(module)
        bare._modules = module._modules | {"encoder": None}
        expected.append(plain_attributions(branch, network, bare, head))
        modules.append(module.requires_grad_(False))
        outputs.append(lambda given, module=module, head=head: head(module(given)))
    store = SimpleNamespace(texts=[TEXT], device=torch.device("cpu"))
    found = branch.explain(Probe(store, None, outputs, modules, torch.zeros(16), None, print)).words
    mean = torch.stack(expected).mean(0).float().detach()
    assert found.words == TEXT.split() and found.change == pytest.approx(float(mean.sum()), rel=0.01, abs=1e-6)
    torch.testing.assert_close(torch.tensor(found.attributions), mean, rtol=0, atol=0.01 * float(mean.abs().max()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "sequence_attention"])
def test_every_operator_on_vectors_takes_the_fast_path(name, capfd):
    operator, speech = OPERATORS[name](8, 8, 16, 4).eval(), Stream(torch.randn(1, 8))
    texts = torch.randn(3, 8, requires_grad=True)
    together = torch.vmap(lambda text: operator(speech, Stream(text[None])))(texts)
    apart = torch.stack([operator(speech, Stream(text[None])) for text in texts])
    torch.testing.assert_close(
        *(torch.autograd.grad(one.sum(), texts) for one in (together, apart)), atol=1e-3, rtol=1e-3
    )
    assert not capfd.readouterr().err
