import math

import pytest
import torch

from fusion.mine import Mine


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_mine_recovers_the_information_of_correlated_gaussians(correlation):
    torch.manual_seed(0)
    mine = Mine(2, 2, 32)

    def bound(n):
        x = torch.randn(n, 2)
        return mine(x, correlation * x + math.sqrt(1 - correlation**2) * torch.randn(n, 2))

    optimizer = torch.optim.Adam(mine.parameters(), 5e-3, maximize=True)
    for _ in range(400):
        optimizer.zero_grad()
        bound(64).backward()
        optimizer.step()
    with torch.no_grad():
        estimate = sum(bound(256).item() for _ in range(20)) / 20
    assert estimate == pytest.approx(-math.log(1 - correlation**2), abs=0.08)


def test_mine_is_finite_for_a_batch_of_one_and_for_huge_scores():
    mine = Mine(3, 3)
    assert mine(torch.randn(1, 3), torch.randn(1, 3)) == 0
    assert mine(1e5 * torch.randn(4, 3), 1e5 * torch.randn(4, 3)).isfinite()
