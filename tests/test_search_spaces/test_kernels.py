"""Each kernel against torch in float64, on maps that are not square and not a whole number of tiles."""

import copy
import os
import subprocess
import sys

import pytest
import torch

from search_spaces.darts.convolutions import Convolutions
from search_spaces.darts.layout import CONVOLUTIONS, Term
from search_spaces.darts.mixed import MixedCell
from search_spaces.darts.operations import FactorizedReduce, ReluConv, stems
from search_spaces.darts.topology import EDGES, OPERATIONS
from search_spaces.kernels import simd


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def assert_matches_float64(fast, leaves, call=lambda module, *inputs: module(*inputs), learning=slice(None)):
    """Compare the output, the running statistics, and the gradients of the ``learning`` inputs and parameters."""
    found = []
    for module, kind in ((fast, torch.float32), (copy.deepcopy(fast).double(), torch.float64)):
        inputs = [leaf.to(kind).clone() for leaf in leaves]
        module.requires_grad_(False)
        wanted = [tensor.requires_grad_() for tensor in [*inputs, *module.parameters()][learning]]
        out = call(module, *inputs)
        statistics = [buffer for buffer in module.buffers() if buffer.is_floating_point()]
        found.append([out, *statistics, *torch.autograd.grad(out.sin().sum(), wanted)])
    for ours, exact in zip(*found, strict=True):
        assert ours.shape == exact.shape
        assert (ours - exact).norm() < 5e-5 * exact.norm() + 1e-6


@pytest.mark.parametrize("widest", [8, 16])  # LLVM splits vectors that are wider than the processor's
@pytest.mark.parametrize(("channels", "height", "width"), [(16, 5, 19), (32, 4, 16), (24, 9, 2), (48, 1, 1)])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_node_is_right_at_either_width(monkeypatch, widest, channels, height, width, stride):
    monkeypatch.setattr(simd, "WIDEST", widest)
    assert len(simd.lanes_for(channels)) == (8 if channels == 24 else widest)
    node = Convolutions(channels, [Term(name, stride, source) for name in CONVOLUTIONS for source in (0, 1)], True)
    node.affine.data.normal_()
    leaves = [torch.rand(8), *torch.randn(2, 9, channels, height, width)]
    assert_matches_float64(node, leaves, lambda module, weights, *states: module(states, weights))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda: ReluConv(64, 16, 1), (64, 7, 15)),
        (lambda: ReluConv(8, 16, 3, 2), (8, 13, 30)),
        (lambda: ReluConv(16, 32, 3, (2, 1)), (16, 4, 101)),
        (lambda: ReluConv(16, 24, 5), (16, 2, 1)),
        (lambda: FactorizedReduce(16, 32, True), (16, 6, 10)),
        (lambda: FactorizedReduce(16, 8, False), (16, 5, 7)),
    ],
)
def test_ordinary_convolutions_are_right(build, shape):
    assert_matches_float64(build(), [torch.randn(3, *shape)])


@pytest.mark.parametrize(("reduces", "training"), [(False, True), (True, True), (True, False)])
@pytest.mark.parametrize("learning", [slice(None), slice(2, 3)], ids=["everything", "only the alphas"])
def test_a_whole_cell_is_right_even_where_maxima_tie(reduces, training, learning):
    older, newer = torch.randn(2, 2, 16, 4, 10)
    older[..., 5:] = -1  # silence, which is the same at every pixel
    cell, weights = MixedCell((16, 16), 16, reduces, False).train(training), torch.rand(len(EDGES), len(OPERATIONS))
    assert_matches_float64(cell, [older, newer, weights], learning=learning)


def test_maps_that_do_not_fit_are_refused_before_a_kernel_reads_them():
    small, large = torch.randn(2, 8, 4, 4), torch.randn(2, 8, 4, 6)
    with pytest.raises(ValueError, match="reads 16 channels"):
        ReluConv(16, 8, 1)(small)
    with pytest.raises(ValueError, match="one shape"):
        MixedCell((8, 8), 8, False, False)(small, large, torch.rand(len(EDGES), len(OPERATIONS)))
    with pytest.raises(ValueError, match="do not fit"):
        Convolutions(8, [Term("dil_conv_3x3", 1, source) for source in (0, 1)], True)([large, small], torch.ones(2))


def test_the_stem_keeps_the_names_of_stored_weights():
    names = [[name for name, weight in part.named_parameters() if weight.dim() == 4] for part in stems(16)]
    assert names == [["0.weight", "3.weight"], ["1.weight"]]


def test_another_processor_gets_its_own_width_and_its_own_files():
    target = {"NUMBA_CPU_FEATURES": "+avx2,+avx512f"}
    script = "from search_spaces.kernels import simd; print(simd.WIDEST, simd._BUILD)"
    width, build = subprocess.check_output([sys.executable, "-c", script], env=os.environ | target, text=True).split()
    assert width == "16" and build != simd._BUILD
