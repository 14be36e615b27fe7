import copy
from contextlib import nullcontext

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from search_spaces.branches.ssl import SslBranch
from search_spaces.branches.text import TextBranch
from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.derivation import random_cells
from search_spaces.darts.network import Network
from search_spaces.devices import avoiding_faults
from search_spaces.encoders import text
from tests import fake_gpu, tiny

MPS, CUDA = torch.device("mps"), torch.device("cuda")


def layouts(word, seen):
    """Record whether each batch of maps, or of kernels, that enters an operation is channels-first."""

    def record(result, *args):
        maps = [x for x in args if isinstance(x, torch.Tensor) and x.dim() == 4]
        seen.extend(torch._prims_common.suggest_memory_format(x) != torch.channels_last for x in maps)
        return result

    return fake_gpu.Fault(word, record)


@pytest.mark.parametrize(
    ("cells", "partial", "batched", "sampled"),
    [(None, False, False, False), (None, True, True, False), (None, False, False, True), (random_cells(3), 0, 0, 0)],
)
def test_cells_are_channels_first_on_a_gpu_and_compute_the_same(cells, partial, batched, sampled):
    torch.manual_seed(0)
    network, seen = Network(cells, 4, 3, partial).double(), []
    for module in network.modules():
        if isinstance(module, Convolutions):
            module.batched = batched
    if sampled:
        network.imposed, network.sampled = F.one_hot(network.alphas.argmax(-1), 8).double(), True
    images = torch.randn(2, 3, 96, 96).double().contiguous(memory_format=torch.channels_last)
    expected = network.forward_features(images)
    with fake_gpu.pretending("cuda"), layouts("pool", seen), layouts("batch_norm", seen), layouts("conv", seen):
        found = network.forward_features(images)
    assert len(seen) > 20 and all(seen)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("device", "version", "guarded"), [(CUDA, "2.9.1", True), (CUDA, "2.14.0", False), (MPS, "2.14.0", True)]
)
def test_any_networks_pooling_and_batch_norm_are_channels_first_where_torch_is_faulty(
    monkeypatch, device, version, guarded
):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    torch.manual_seed(0)
    layers = [nn.AvgPool2d(3, 1, 1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(2)]
    network = nn.Sequential(*(part for layer in layers for part in (nn.Conv2d(4, 4, 3, padding=1), layer)))
    network.to(memory_format=torch.channels_last)
    images, seen = torch.randn(2, 4, 8, 8, requires_grad=True), []
    expected = torch.autograd.grad(network(images).square().sum(), images)
    with layouts("pool", seen), layouts("batch_norm", seen):
        with avoiding_faults(device):
            loss = network(images).square().sum()
        found = torch.autograd.grad(loss, images)
    assert seen and all(seen) == guarded
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": 0.1, "is_causal": True},
        {"attn_mask": torch.arange(25).view(5, 5) % 3 * torch.arange(5)[:, None] > 0},  # the first query sees no key
        {"attn_mask": torch.linspace(-2, 2, 25).view(5, 5)},
        {"enable_gqa": True},
    ],
)
def test_attention_written_out_for_mps_is_torchs_own(options):
    query, key, value = torch.randn(2, 4, 5, 8), *torch.randn(2, 2, 2 if "enable_gqa" in options else 4, 5, 8)
    torch.manual_seed(0)
    expected = F.scaled_dot_product_attention(query, key, value, dropout_p=0.3, **options)
    torch.manual_seed(0)
    with fake_gpu.pretending("mps"), avoiding_faults(MPS):
        torch.testing.assert_close(
            F.scaled_dot_product_attention(query, key, value, dropout_p=0.3, **options), expected
        )


@pytest.fixture(params=["Bert", "DistilBert", "speech"])
def tuned(request, tmp_path, tiny_speech, monkeypatch):
    """A branch whose encoder is in training, and a batch for it."""
    monkeypatch.setattr(text, "CHECKPOINT_TOKENS", 0)
    if request.param == "speech":
        spec = SslBranch(model=tiny_speech, tuned_layers="all")
        return spec.build(False).train(), [[torch.randn(4000)], [torch.randn(3000)]]
    spec = TextBranch(model=tiny.text_model(tmp_path, request.param), tuned_layers="all")
    return spec.build(False).train(), [text.tokenize(spec, words) for words in ("the boy", "uh a cookie .")]


def test_gradients_on_mps_do_not_need_the_random_state_to_be_restored(tuned, monkeypatch):
    def gradients(context):
        branch = copy.deepcopy(tuned[0])
        torch.manual_seed(0)
        with context:
            branch(tuned[1]).vector.sin().sum().backward()
        return torch.cat([weight.grad.flatten() for weight in branch.parameters() if weight.grad is not None])

    expected = gradients(nullcontext())
    monkeypatch.setattr(torch, "set_rng_state", lambda state: None)
    assert not torch.allclose(gradients(nullcontext()), expected, atol=1e-4)
    torch.testing.assert_close(gradients(fake_gpu.pretending("mps")), expected)


def test_attention_on_mps_keeps_its_dropout_without_asking_torch_for_it(tuned, monkeypatch):
    (branch, inputs), attend = tuned, F.scaled_dot_product_attention

    class Refusing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is attend and (args[4] if len(args) > 4 else kwargs.get("dropout_p")):
                raise NotImplementedError
            return func(*args, **(kwargs or {}))

    branch.requires_grad_(False)  # as in the alphas' step
    torch.manual_seed(0)
    expected = branch(inputs).vector
    with fake_gpu.pretending("mps"), Refusing():
        with pytest.raises(NotImplementedError):
            branch(inputs)
        torch.manual_seed(0)
        with avoiding_faults(MPS):
            torch.testing.assert_close(branch(inputs).vector, expected)
