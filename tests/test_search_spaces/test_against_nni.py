from importlib.util import find_spec

import pytest
import torch

from search_spaces.darts.derivation import DARTS_V2, random_cells
from search_spaces.darts.network import Network
from tests.benchmarks.steps import Shape, nni_network
from tests.plain_darts import plain_copy

pytestmark = pytest.mark.skipif(not find_spec("nni"), reason="needs the nni extra")


@pytest.mark.parametrize("cells", [DARTS_V2, random_cells(4)])
def test_the_fixed_network_equals_nnis_given_the_same_weights(cells):
    torch.manual_seed(0)
    ours, theirs = Network(cells, 8, 5), nni_network(Shape(channels=8, depth=5, cells=cells))
    theirs.classifier = torch.nn.Identity()
    with torch.no_grad():
        for target, source in zip(theirs.parameters(), plain_copy(ours, cells, 8, 5).parameters(), strict=True):
            target.copy_(source)
    images = torch.randn(4, 3, 96, 96)
    torch.testing.assert_close(ours.forward_features(images).mean((2, 3)), theirs(images), atol=1e-4, rtol=1e-4)
