"""Each operator against its equation, written out for one recording."""

import math

import pytest
import torch

from fusion.operators import CHUNKS, HEADS, OPERATORS, RANK, Stream

SPEECH, TEXT, WIDTH, OUT = 5, 7, 16, 3


def normalized(z):
    z = z.sign() * z.abs().sqrt()
    return z / z.norm()


def sum_pooled(z):
    return torch.stack([z[start : start + RANK].sum() for start in range(0, len(z), RANK)])


def mutan(factors, a, b):
    size = len(a)
    return sum(
        (a @ factors[0][:, r * size : (r + 1) * size]) * (b @ factors[1][:, r * size : (r + 1) * size])
        for r in range(RANK)
    )


def attention(q, keys, values):
    heads = zip(q.chunk(HEADS), keys.chunk(HEADS, 1), values.chunk(HEADS, 1), strict=True)
    return torch.cat([(k @ q / math.sqrt(len(q))).softmax(0) @ v for q, k, v in heads])


def equation(name, m, x, y, frames, tokens):
    if name == "concat":
        return (m.out.weight @ torch.cat([x, y]) + m.out.bias).relu()
    if name == "cross_attention":  # any queries and keys at all give the same result
        z = [
            path[1](attention(torch.randn(WIDTH).double(), torch.randn(1, WIDTH).double(), path[0](other)[None]))
            for path, other in ((m.from_text, y), (m.from_speech, x))
        ]
        return m.out(torch.cat(z)).relu()
    if name == "sequence_attention":
        z = [
            own
            + path.out(attention(path.query(own), items @ path.key.flatten(0, 1).T, items @ path.value.flatten(0, 1).T))
            for path, own, items in ((m.from_text, x, tokens), (m.from_speech, y, frames))
        ]
        return m.out(torch.cat(z)).relu()
    a, b = m.speech.weight @ x + m.speech.bias, m.text.weight @ y + m.text.bias
    if name == "at_fusion":
        both = torch.stack([a, b], 1)
        return both @ (m.score[2].weight @ (m.score[0].weight @ both).tanh())[0].softmax(0)
    if name == "gmu":
        z = m.gate(torch.cat([x, y])).sigmoid()
        return z * b.tanh() + (1 - z) * a.tanh()
    if name == "tucker":
        z = torch.stack([a @ core @ b for core in m.core])
    elif name == "mfb":
        z = normalized(sum_pooled(a * b))
    elif name == "mfh":
        first, second = (a * b).chunk(2)
        z = torch.cat([normalized(sum_pooled(first)), normalized(sum_pooled(first * second))])
    elif name == "mutan":
        z = mutan(m.factors[:, 0], a, b)
    else:
        z = torch.cat(
            [normalized(mutan(m.factors[:, c], a.chunk(CHUNKS)[c], b.chunk(CHUNKS)[c])) for c in range(CHUNKS)]
        )
    return m.out.weight @ z + m.out.bias


@pytest.mark.parametrize("name", OPERATORS)
def test_operator_is_its_equation(name):
    torch.manual_seed(0)
    operator = OPERATORS[name](SPEECH, TEXT, WIDTH, OUT).double()
    x, y = (Stream(torch.randn(3, w).double(), [torch.randn(n, w).double() for n in (1, 4, 9)]) for w in (SPEECH, TEXT))
    expected = torch.stack([equation(name, operator, *row) for row in zip(x[0], y[0], x[1], y[1], strict=True)])
    assert expected.shape == (3, operator.out_width)
    torch.testing.assert_close(operator(x, y), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", OPERATORS)
def test_gradients_are_finite_where_features_are_zero(name):
    operator = OPERATORS[name](SPEECH, TEXT, 8, OUT)
    for key, parameter in operator.named_parameters():
        if key.endswith("bias"):
            torch.nn.init.zeros_(parameter)
    operator(*(Stream(torch.zeros(1, w), [torch.zeros(1, w)]) for w in (SPEECH, TEXT))).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in operator.parameters())
