import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from search_spaces.darts.derivation import SKIP, as_weights, derive, random_cells
from search_spaces.darts.mixed import MixedCell
from search_spaces.darts.network import Network
from search_spaces.darts.topology import EDGES, OPERATIONS


@pytest.mark.parametrize("channels", [8, 6])  # with the kernels, and without
@pytest.mark.parametrize("seed", range(3))
def test_computing_only_the_sampled_operations_changes_nothing(channels, seed):
    torch.manual_seed(seed)
    dense, images = Network(None, channels, 3), torch.randn(4, 3, 96, 96)
    sparse, picks = copy.deepcopy(dense), torch.randint(len(OPERATIONS), (2, len(EDGES)))
    picks[:, :2] *= seed  # with seed 0, a node has only "none"
    mask, found = F.one_hot(picks % len(OPERATIONS), len(OPERATIONS)).float(), []
    for network in (dense, sparse):
        network.imposed, network.sampled = mask.clone().requires_grad_(), network is sparse
        maps = network.forward_features(images)
        (maps * torch.linspace(-1, 1, maps.numel()).view(maps.shape)).square().mean().backward()
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in network.parameters()]
        found.append((maps, network.imposed.grad * mask, torch.cat([g.flatten() for g in gradients])))
    for theirs, ours in zip(*found, strict=True):
        assert (ours - theirs).norm() <= 1e-2 * theirs.norm()
    first = [network.cells[0].convolutions[3].running for network in (dense, sparse)]
    untouched = (first[1][0] == 0).all(1)
    assert untouched.sum() >= 20  # of 30 units
    torch.testing.assert_close(first[1][:, ~untouched], first[0][:, ~untouched], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("reduces", [False, True])
def test_a_partial_cell_mixes_half_of_the_channels_and_passes_the_rest(reduces):
    torch.manual_seed(0)
    cell, x = MixedCell((4, 4), 16, reduces, False, partial=True), torch.randn(2, 4, 8, 8)
    weights = torch.zeros(len(EDGES), len(OPERATIONS))
    weights[0, OPERATIONS.index("max_pool_3x3")], weights[1, 0] = 0.25, 0.75
    older, newer = (prepare(x) for prepare in cell.prepare)
    passed = [F.max_pool2d(state[:, 8:], 2 if reduces else 1) for state in (older, newer)]
    node = cell(x, x, weights)[:, :16]
    torch.testing.assert_close(node[:, 0::2], 0.25 * cell.shortcuts[0].pools[0](older[:, :8]))
    torch.testing.assert_close(node[:, 1::2], 0.25 * passed[0] + 0.75 * passed[1])


@pytest.mark.parametrize("most", [0, 2, 8])
def test_a_cap_keeps_the_strongest_skip_connections(most):
    weights = np.random.default_rng(0).random((2, len(EDGES), len(OPERATIONS)))
    weights[..., SKIP] = 2 + np.arange(len(EDGES))
    cell = derive(weights, most).normal
    assert [operation == "skip_connect" for operation, _ in cell] == [False] * (8 - most) + [True] * most


def test_cells_survive_the_way_through_weights():
    assert all(derive(as_weights(cells)) == cells for cells in map(random_cells, range(20)))
