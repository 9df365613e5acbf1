"""The hand-written gradients, against autograd on Brevitas's own quantisers."""

import pytest
import torch
from brevitas.function import round_ste
from torch.nn import functional
from torch.testing import assert_close

from quant.nn.functional import QuantisedPrelu
from quant.nn.layers import ConvBlock
from quant.nn.quantisers import Activation


def assert_same_values_and_gradients(actual, expected, parameters):
    assert_close(actual, expected, atol=1e-4, rtol=0)
    upstream = torch.randn_like(actual)
    gradients = (torch.autograd.grad(y, parameters, upstream) for y in (actual, expected))
    assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_quantised_prelu_matches_autograd():
    torch.manual_seed(0)
    x = 3 * torch.randn(4, 8, 5, 5)
    x[(x * 32).round().abs() == 127] = 0  # the gradient exactly at the limit is a convention
    x, slope = x.requires_grad_(), torch.linspace(-0.2, 0.25, 8).requires_grad_()
    levels = round_ste(x * 32)
    activated = torch.where(levels < 0, levels * slope.view(1, -1, 1, 1), levels)
    expected = round_ste(activated.clamp(-127, 127)) / 32
    assert expected.max() == 127 / 32
    assert_same_values_and_gradients(QuantisedPrelu.apply(x, slope), expected, [x, slope])


@pytest.mark.parametrize(
    ("stride", "shape", "padding"),
    [(1, (5, 6), (1, 1, 1, 1)), (2, (6, 6), (0, 1, 0, 1)), (2, (5, 6), (0, 1, 0, 2))],
)
def test_binary_convolution_matches_padding_with_ones(stride, shape, padding):
    torch.manual_seed(0)
    block = ConvBlock(32, 32, 1, 3, stride)
    torch.nn.init.normal_(block.threshold, std=0.3)
    x, weight = torch.randn(4, 32, *shape, requires_grad=True), block.conv.weight
    signs = Activation(1)(x - block.threshold.view(1, -1, 1, 1))
    binary_weight = weight.sign().detach() + (weight - weight.detach())
    sums = functional.conv2d(functional.pad(signs, padding, value=1), binary_weight, stride=stride)
    actual = block.norm(block.compute_sums(x))
    assert_same_values_and_gradients(actual, block.norm(sums), [x, block.threshold, weight])
    assert_close(block.set_bit_fraction, (signs < 0).float().mean())
