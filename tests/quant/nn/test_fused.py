"""The fused kernels against torch's autograd."""

import copy

import pytest
import torch

from quant.nn import layers
from quant.nn.fused.convolution import BinaryConvolution, is_convolution_supported
from quant.nn.layers import ConvBlock, InputEncoding

needs_avx2 = pytest.mark.skipif(
    not is_convolution_supported(torch.empty(16, 16)), reason="the processor lacks AVX2"
)


@pytest.fixture(params=[1, 3])
def thread_count(request):
    previous = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(previous)


def create_block(*arguments, **options):
    torch.manual_seed(0)
    block = ConvBlock(*arguments, **options)
    with torch.no_grad():
        for parameter in block.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.3)
    return block


def create_activations(*shape):
    return (48 * torch.randn(shape)).round().clamp(-127, 127) / 32


def run_training_step(block, x, output_gradient):
    """Return the forward results and the gradients, by name."""
    block, x = copy.deepcopy(block), x.clone().requires_grad_()
    output = block(x)
    loss = (output * output_gradient).sum()
    results = {"output": output, **dict(block.norm.named_buffers())}
    if block.set_bit_fraction is not None:
        results["set bits"] = block.set_bit_fraction
        loss = loss + x.numel() * block.set_bit_fraction
    loss.backward()
    gradients = {"x": x.grad} | {name: p.grad for name, p in block.named_parameters()}
    return {name: value.detach().float() for name, value in results.items()}, gradients


def compute_relative_errors(block, x, monkeypatch):
    output_gradient = torch.randn(copy.deepcopy(block)(x).shape)
    actual = run_training_step(block, x, output_gradient)
    monkeypatch.setattr(layers, "is_fusable", lambda _: False)
    expected = run_training_step(block, x, output_gradient)
    return [
        {name: float((a[name] - e[name]).norm() / e[name].norm()) for name in e}
        for a, e in zip(actual, expected, strict=True)
    ]


@pytest.mark.parametrize(
    ("bits", "options"),
    [(8, {"encoding": InputEncoding.INPUT_LEVELS}), (4, {"size": 3, "stride": 2})],
)
def test_fused_norm_equals_autograd(bits, options, thread_count, monkeypatch):
    block = create_block(12, 24, bits, **options)
    results, gradients = compute_relative_errors(
        block, create_activations(9, 12, 5, 6), monkeypatch
    )
    assert max(results.values()) < 1e-3
    assert max(gradients.values()) < 0.01


@needs_avx2
@pytest.mark.parametrize(
    ("shape", "out_channels", "stride"),
    [
        ((8, 64, 8, 8), 64, 1),
        ((7, 32, 7, 5), 64, 2),
        ((70, 16, 4, 6), 32, 2),
        ((9, 256, 1, 2), 256, 1),
    ],
)
def test_binary_block_equals_autograd_up_to_gradient_rounding(
    shape, out_channels, stride, thread_count, monkeypatch
):
    block = create_block(shape[1], out_channels, 1, size=3, stride=stride)
    results, gradients = compute_relative_errors(block, create_activations(*shape), monkeypatch)
    assert max(results.values()) < 1e-3
    rounded = [gradients.pop(name) for name in ("x", "threshold", "conv.weight")]
    assert 0 < max(rounded) < 0.2
    assert max(gradients.values()) < 0.01


@needs_avx2
def test_gradient_rounding_is_unbiased():
    """Most of this gradient is below half a step, which rounding to nearest would erase."""
    torch.manual_seed(0)
    x, latents = create_activations(4, 16, 4, 4).requires_grad_(), torch.randn(16, 16, 3, 3)
    threshold, gradient = torch.full((16,), 0.01), 0.05 * torch.randn(4, 16, 4, 4)
    gradient[0] *= 50
    signs = layers.OffsetSign.apply(x, threshold)
    sums = torch.nn.functional.conv2d(signs, latents.sign(), padding=1)
    (expected,) = torch.autograd.grad(sums, x, gradient)
    estimates = []
    for scale in torch.linspace(1, 2, 400):
        sums = BinaryConvolution.apply(x, threshold, latents, 1)[0]
        estimates.append(torch.autograd.grad(sums, x, scale * gradient)[0] / scale)
    error = (torch.stack(estimates).mean(0) - expected)[1:]
    assert error.norm() < 0.15 * expected[1:].norm()
