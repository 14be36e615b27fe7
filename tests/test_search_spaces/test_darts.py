import copy

import numpy as np
import pytest
import torch

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.derivation import DARTS_V2, derive, random_cells
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.network import Network
from search_spaces.darts.topology import EDGES, OPERATIONS
from tests.plain_darts import matching, plain_copy

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


@pytest.fixture(autouse=True)
def two_threads():
    """The kernels divide their work between threads, and the suite runs on one."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def randomized(cells, channels, depth):
    torch.manual_seed(0)
    network = Network(cells, channels, depth)
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.dim() == 1 or name.endswith(("alphas", "affine")):
                parameter += 0.3 * torch.randn_like(parameter)
    return network


def assert_matches_plain(fast, cells, channels, depth, images, tolerance):
    """The plain network runs in float64, so that the tolerance is all the fast one's."""
    plain = plain_copy(fast, cells, channels, depth).double()
    for training in (True, False):  # evaluation second, on the statistics that training left
        gradients = []
        for network, inputs in ((fast, images.clone()), (plain, images.double().clone())):
            network.train(training).zero_grad()
            maps = network.forward_features(inputs.requires_grad_())
            loss = (
                (maps * torch.linspace(-1, 1, maps.numel(), device=maps.device).sin().view(maps.shape)).square().mean()
            )
            loss.backward()
            gradients.append((loss.item(), inputs.grad))
        assert gradients[0][0] == pytest.approx(gradients[1][0], rel=1e-5)
        pairs = [(theirs.grad, ours) for theirs, ours in matching(fast, plain, lambda p: p.grad)]
        assert sum(theirs.numel() for theirs, _ in pairs) == sum(p.numel() for p in fast.parameters())
        floor = 1e-3 * max(theirs.norm() for theirs, _ in pairs)
        for theirs, ours in [*pairs, (gradients[1][1], gradients[0][1])]:
            assert (ours - theirs).norm() <= tolerance * (theirs.norm() + floor)


@pytest.mark.parametrize(("cells", "depth"), [(None, 4), (DARTS_V2, 5), (random_cells(1), 4), (random_cells(2), 1)])
@pytest.mark.parametrize(("batch", "size"), [(3, 64), (1, 96)])
def test_the_kernels_give_the_plain_networks_loss_and_gradients(cells, depth, batch, size):
    fast = randomized(cells, 8, depth)
    # Rounding tips a few ReLUs and maxima, each of which moves every gradient below it. The next test has none of that.
    assert_matches_plain(fast, cells, 8, depth, torch.randn(batch, 3, size, size), 1e-2)


@pytest.mark.parametrize(("channels", "size"), [(8, 3), (16, 28), (24, 10)])
@pytest.mark.parametrize("stride", [1, 2])
def test_one_nodes_kernels_match_float64_to_rounding(channels, size, stride):
    torch.manual_seed(0)
    fast = Convolutions(channels, [Term(name, stride, source) for name in CONVOLUTIONS for source in (0, 1)], True)
    fast.affine.data.normal_()
    leaves = [torch.rand(8), *torch.randn(2, 3, channels, size, size)]
    found = []
    for module, kind in ((fast, torch.float32), (copy.deepcopy(fast).double(), torch.float64)):
        weights, *states = inputs = [leaf.to(kind).clone().requires_grad_() for leaf in leaves]
        out = module(states, weights)
        found.append([out, module.running, *torch.autograd.grad(out.sin().sum(), [*inputs, *module.parameters()])])
    assert all((ours - exact).norm() < 2e-5 * exact.norm() for ours, exact in zip(*found, strict=True))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("cells", [None, random_cells(3)])
def test_the_torch_path_gives_the_plain_networks_loss_and_gradients(device, batched, cells):
    fast = randomized(cells, 4, 4).double().to(device)
    for module in fast.modules():
        if isinstance(module, Convolutions):
            module.batched = batched
    assert_matches_plain(fast, cells, 4, 4, torch.randn(2, 3, 64, 64).double().to(device), 1e-9)


def test_a_nan_is_not_hidden_by_the_kernels():
    images = torch.randn(2, 3, 64, 64)
    images[0, 0, 5, 5] = torch.nan
    assert randomized(DARTS_V2, 8, 3).forward_features(images).isnan().any()


def test_darts_v2_in_imagenet_form_has_the_published_size():
    network = Network(DARTS_V2, 48, 14)
    classifier = torch.nn.Linear(network.num_features, 1000)
    assert sum(p.numel() for module in (network, classifier) for p in module.parameters()) == 4_718_752


def test_derivation_keeps_two_edges_a_node_and_never_none():
    weights = np.full((2, len(EDGES), len(OPERATIONS)), 0.01)
    weights[..., OPERATIONS.index("none")] = 0.9
    for kind, cell in enumerate((DARTS_V2.normal, DARTS_V2.reduce)):
        for n, (operation, source) in enumerate(cell):
            weights[kind, EDGES.index((source, n // 2 + 2)), OPERATIONS.index(operation)] = 0.05
    found = derive(weights)
    for ours, theirs in ((found.normal, DARTS_V2.normal), (found.reduce, DARTS_V2.reduce)):
        assert [set(ours[n : n + 2]) for n in range(0, 8, 2)] == [set(theirs[n : n + 2]) for n in range(0, 8, 2)]
