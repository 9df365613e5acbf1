"""A binary 3x3 convolution with its shortcut, in integers.

The forward pass is exact. The backward pass rounds the sums' gradient to int8, stochastically, so
that both of its products are of bytes too.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from quant.nn.fused.dispatch import (
    GROUP_SIZE,
    Array,
    compile_kernel,
    from_rows,
    map_slices,
    map_threads,
    sum_channels,
    tile_channels,
    to_rows,
)
from quant.nn.fused.products import (
    TAP_COUNT,
    Connections,
    convolve_group,
    correlate_panels,
    get_geometry,
    interleave_group,
    pack_weights,
)
from quant.nn.fused.tile import TILE_COLUMNS

GRADIENT_LEVELS_PER_RMS = 4  # so int8 clips at 32 times the gradient's root mean square
GRADIENT_ZERO = 128  # the product's left operand is unsigned
DITHER_COUNT = 4096
DITHER_STRIDE = 1237  # between rows; odd, so that every offset occurs

_ZERO, _ONE, _TWO, _MAX_BYTE = np.array([0, 1, 2, 255], np.float32)


def is_convolution_supported(latents: Tensor) -> bool:
    has_whole_tiles = all(count % TILE_COLUMNS == 0 for count in latents.shape[:2])
    return has_whole_tiles and bool(torch.cpu.get_capabilities().get("avx2"))


@cache
def _create_dither(row_length: int) -> Array:
    return np.random.default_rng(0).random(DITHER_COUNT + row_length, np.float32) + GRADIENT_ZERO


@compile_kernel
def _allocate_panels(rows: Array, channel_count: int) -> Array:
    group_count, position_count = -(-len(rows) // GROUP_SIZE), rows[0].size // channel_count
    shape = channel_count // TILE_COLUMNS, group_count, position_count, TILE_COLUMNS
    return np.empty(shape, np.uint32)


@compile_kernel
def _convolve_slice(
    x: Array, sums: Array, threshold: Array, weights: Array, biases: Array, by_output: Connections
) -> tuple[Array, int]:
    """Return the input bits as panels, and the number that are set."""
    bits = np.zeros((GROUP_SIZE, x.shape[1], x.shape[2]), np.uint8)
    products = np.empty((GROUP_SIZE, sums.shape[1], sums.shape[2]), np.int32)
    panels, set_count = _allocate_panels(x, weights.shape[2] // TILE_COLUMNS), 0
    for first in range(0, len(x), GROUP_SIZE):
        image_count = min(len(x) - first, GROUP_SIZE)
        for n in range(image_count):
            for row in range(x.shape[1]):
                for i in range(x.shape[2]):
                    is_set = x[first + n, row, i] < threshold[i]
                    bits[n, row, i] = is_set
                    set_count += is_set
        interleave_group(bits, 0, panels, first // GROUP_SIZE)
        convolve_group(bits, weights, by_output, products)
        for n in range(image_count):
            for row in range(sums.shape[1]):
                for i in range(sums.shape[2]):
                    sums[first + n, row, i] = biases[i] - _TWO * np.float32(products[n, row, i])
    return panels, set_count


@compile_kernel
def _backpropagate_slice(
    x: Array,
    gradient: Array,
    x_gradient: Array,
    threshold: Array,
    weights: Array,
    by_input: Connections,
    dither: Array,
    step: np.float32,
    sign_gradient: np.float32,
) -> tuple[Array, Array]:
    """Add to `x_gradient`. Return the rounded `gradient` as panels, and the threshold's sums."""
    levels = np.full((GROUP_SIZE, gradient.shape[1], gradient.shape[2]), GRADIENT_ZERO, np.uint8)
    products = np.empty((GROUP_SIZE, x.shape[1], x.shape[2]), np.int32)
    convolve_group(levels, weights, by_input, products)
    zero_products, inverse_step = products[0].copy(), _ONE / step
    panels = _allocate_panels(gradient, weights.shape[2] // TILE_COLUMNS)
    totals = np.zeros((1, x.shape[2]), np.float32)
    # The data's low bits are the seed, so that a resumed run needs no generator state.
    offset = np.int64(np.float32(step + gradient[0, 0, 0]).view(np.uint32))
    for first in range(0, len(x), GROUP_SIZE):
        image_count = min(len(x) - first, GROUP_SIZE)
        levels[image_count:] = GRADIENT_ZERO
        for n in range(image_count):
            for row in range(gradient.shape[1]):
                offset = (offset + DITHER_STRIDE) % DITHER_COUNT
                noise = dither[offset:]
                for i in range(gradient.shape[2]):
                    level = gradient[first + n, row, i] * inverse_step + noise[i]
                    levels[n, row, i] = np.int32(min(max(level, _ONE), _MAX_BYTE))
        interleave_group(levels, 0x80808080, panels, first // GROUP_SIZE)
        convolve_group(levels, weights, by_input, products)
        for n in range(image_count):
            for row in range(x.shape[1]):
                for i in range(x.shape[2]):
                    total = np.float32(np.int16(products[n, row, i] - zero_products[row, i]))
                    slope = _TWO * max(_ONE - abs(x[first + n, row, i] - threshold[i]), _ZERO)
                    value = slope * (total * step + sign_gradient)
                    x_gradient[first + n, row, i] += value
                    totals[0, i] -= value
    return panels, totals


@compile_kernel
def _pool_slice(x: Array, pooled: Array, argmax: Array) -> None:
    """2x2 max pooling of NHWC maps. As in torch, the first of equal values is the maximum."""
    for n in range(len(x)):
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                corner, source = np.uint8(row % 2 * 2 + column % 2), x[n, row, column]
                maxima, corners = pooled[n, row // 2, column // 2], argmax[n, row // 2, column // 2]
                for i in range(len(source)):
                    value, maximum, best = source[i], maxima[i], corners[i]
                    is_greater = (corner == 0) | (value > maximum)
                    maxima[i] = value if is_greater else maximum
                    corners[i] = corner if is_greater else best


@compile_kernel
def _unpool_slice(x: Array, pooled: Array, argmax: Array) -> None:
    for n in range(len(x)):
        for row in range(x.shape[1]):
            for column in range(x.shape[2]):
                corner, target = np.uint8(row % 2 * 2 + column % 2), x[n, row, column]
                values, corners = pooled[n, row // 2, column // 2], argmax[n, row // 2, column // 2]
                for i in range(len(target)):
                    value = values[i]
                    target[i] = value if corners[i] == corner else _ZERO


def _split_columns(rows: Array, channel_count: int) -> Array:
    return rows.reshape(*rows.shape[:2], -1, channel_count)


class BinaryConvolution(Function):
    """From x, its threshold, the latent weights and the stride, to three outputs.

    They are the sums, the shortcut before its channels are repeated, and the fraction of set bits.
    The gradients are those of OffsetSign and SignSte.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, threshold: Tensor, latents: Tensor, stride: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        out_channels, in_channels = latents.shape[:2]
        geometry, rows = get_geometry(*x.shape[2:], stride), to_rows(x)
        is_negative = np.signbit(to_rows(latents)).reshape(out_channels, TAP_COUNT, in_channels)
        signs = 1 - 2 * is_negative.view(np.int8)
        height, width = geometry.output_size
        sums = np.empty((len(x), height, width * out_channels), np.float32)
        ctx.thresholds = tile_channels(threshold.detach().numpy(), rows)
        biases = tile_channels(signs.sum((1, 2), np.int16), sums)  # a clear bit stands for +1
        arguments = ctx.thresholds, pack_weights(signs), biases, geometry.by_output
        panels, set_counts = zip(
            *map_slices(_convolve_slice, (rows, sums), *arguments), strict=True
        )
        shortcut, ctx.argmax = rows, None
        if stride == 2:
            shortcut = np.empty((len(x), height, width * in_channels), np.float32)
            ctx.argmax = np.empty((len(x), height, width, in_channels), np.uint8)
            maps = (_split_columns(array, in_channels) for array in (rows, shortcut))
            map_slices(_pool_slice, (*maps, ctx.argmax))
        ctx.save_for_backward(x)
        ctx.geometry, ctx.signs, ctx.panels = geometry, signs, panels
        fraction = torch.tensor(sum(set_counts) / rows.size)
        return from_rows(sums, out_channels), from_rows(shortcut, in_channels), fraction

    @staticmethod
    def backward(
        ctx: Any, sum_gradient: Tensor, shortcut_gradient: Tensor, fraction_gradient: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, None]:
        rows, gradient = to_rows(ctx.saved_tensors[0]), to_rows(sum_gradient)
        in_channels = ctx.signs.shape[2]
        if ctx.argmax is None:
            x_gradient = to_rows(shortcut_gradient).copy()
        else:
            x_gradient = np.empty_like(rows)
            maps = (
                _split_columns(a, in_channels) for a in (x_gradient, to_rows(shortcut_gradient))
            )
            map_slices(_unpool_slice, (*maps, ctx.argmax))
        root_mean_square = float(torch.linalg.vector_norm(sum_gradient)) / gradient.size**0.5
        step = np.float32(max(root_mean_square / GRADIENT_LEVELS_PER_RMS, 1e-30))
        results = map_slices(
            _backpropagate_slice,
            (rows, gradient, x_gradient),
            ctx.thresholds,
            pack_weights(ctx.signs.transpose(2, 1, 0)),
            ctx.geometry.by_input,
            _create_dither(gradient.shape[2]),
            step,
            np.float32(fraction_gradient / (-2 * rows.size)),
        )
        panels, totals = zip(*results, strict=True)
        first, *others = map_threads(
            lambda pair: correlate_panels(*pair, ctx.geometry.by_tap),
            list(zip(ctx.panels, panels, strict=True)),
        )
        # Batch norm makes each channel's gradient sum to 0, so only the set bits count.
        products = torch.from_numpy(sum(others, first)).unflatten(0, (3, 3)).permute(3, 2, 0, 1)
        return (
            from_rows(x_gradient, in_channels),
            torch.from_numpy(sum_channels(list(totals), in_channels)[0]).float(),
            products * (-2 * float(step)),
            None,
        )
