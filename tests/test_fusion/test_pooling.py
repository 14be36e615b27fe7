import pytest
import torch

from fusion.layers import LearnedWeights, TwoStepAttention
from fusion.pooling import AttentiveStatistics, pool


def test_attentive_statistics_are_the_equations_in_value_and_gradient():
    torch.manual_seed(0)
    module = AttentiveStatistics(24, 8)
    for tensor in (module.vector.data, module.centre):
        tensor.normal_()
    module.spread.uniform_(1, 2)
    groups = [[torch.randn(n, 24, requires_grad=True) for n in lengths] for lengths in ((50, 50, 7), (3,))]

    def chunk(h):
        weights = (module.hidden((h - module.centre) / module.spread).tanh() @ module.vector).softmax(0)
        mean = weights @ h
        return torch.cat([mean, (weights @ (h * h) - mean * mean).sqrt()])

    ours, expected = module(groups), torch.stack([sum(map(chunk, group)) / len(group) for group in groups])
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    leaves, direction = [*module.parameters(), *groups[0], *groups[1]], torch.randn_like(ours)
    gradients = (torch.autograd.grad(out, leaves, direction) for out in (ours, expected))
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_fixed_pooling_averages_chunks_equally_and_attention_starts_as_statistics():
    long, short = torch.randn(40, 8), torch.randn(5, 8)
    torch.testing.assert_close(pool([long, short], "mean"), (long.mean(0) + short.mean(0)) / 2)
    torch.testing.assert_close(pool([long, short], "max"), (long.amax(0) + short.amax(0)) / 2)
    torch.testing.assert_close(pool([long], "statistics")[8:], long.std(0, correction=0))
    torch.testing.assert_close(AttentiveStatistics(8, 4)([[long, short]])[0], pool([long, short], "statistics"))


@pytest.mark.parametrize("frames", [torch.zeros(9, 8), torch.full((9, 8), 300.1), torch.randn(1, 8)])
def test_constant_frames_and_one_frame_give_no_nan(frames):
    frames = frames.clone().requires_grad_()
    for pooled in (AttentiveStatistics(8, 4)([[frames]]), pool([frames], "statistics")):
        assert pooled.isfinite().all()
        assert torch.autograd.grad(pooled.sum(), frames)[0].isfinite().all()


def test_layer_weights_are_the_papers():
    pooled, tsac = torch.randn(2, 5, 6), TwoStepAttention(6)
    scores = [
        (tsac.layer.weight[0] @ (tsac.channel.weight @ h + tsac.channel.bias).tanh() + tsac.layer.bias[0]).tanh()
        for h in pooled[1]
    ]
    torch.testing.assert_close(tsac(pooled)[1], torch.stack(scores).softmax(0))
    torch.testing.assert_close(LearnedWeights(5)(pooled).sum(1), torch.ones(2))
