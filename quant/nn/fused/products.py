"""The integer matrix products of a 3x3 convolution and of its gradients.

They skip the taps that fall on padding, which are a third of the work on a 4x4 map.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from edge_jpeg.modelfile.spec import get_edge_padding
from quant.nn.fused.dispatch import GROUP_SIZE, Array, compile_kernel
from quant.nn.fused.tile import (
    STEP_BYTES,
    STEP_DEPTH,
    TILE_COLUMNS,
    TILE_ROWS,
    accumulate_step,
    add_tile,
    create_tile,
)

TAP_COUNT = 9
MAX_EXACT_STEPS = 128  # a step adds at most 2 * 127 to an int16 partial sum


class Connections(NamedTuple):
    """Pairs of indices, grouped by a third: group k is `pairs[starts[k] : starts[k + 1]]`."""

    starts: Array
    pairs: Array


class Geometry(NamedTuple):
    output_size: tuple[int, int]
    by_output: Connections  # (input position, tap)
    by_input: Connections  # (output position, tap)
    by_tap: Connections  # (input position, output position)


@cache
def get_geometry(height: int, width: int, stride: int) -> Geometry:
    size = -(-height // stride), -(-width // stride)
    row, column, tap_row, tap_column = np.indices((*size, 3, 3)).reshape(4, -1)
    padding = get_edge_padding(stride)[0]
    y, x = row * stride + tap_row - padding, column * stride + tap_column - padding
    is_inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    inputs, outputs, taps = (
        indices[is_inside]
        for indices in (y * width + x, row * size[1] + column, tap_row * 3 + tap_column)
    )

    def group_pairs(keys: Array, key_count: int, first: Array, second: Array) -> Connections:
        order = np.argsort(keys, stable=True)
        starts = np.searchsorted(keys[order], np.arange(key_count + 1))
        return Connections(starts, np.stack([first, second], 1)[order])

    return Geometry(
        size,
        group_pairs(outputs, size[0] * size[1], inputs, taps),
        group_pairs(inputs, height * width, outputs, taps),
        group_pairs(taps, TAP_COUNT, inputs, outputs),
    )


def pack_weights(signs: Array) -> Array:
    """Reorder int8 (output, tap, input) to (panel of outputs, tap, input and output)."""
    words = np.ascontiguousarray(signs).view(np.int32)
    panels = words.reshape(-1, TILE_COLUMNS, *words.shape[1:]).transpose(0, 2, 3, 1)
    return np.ascontiguousarray(panels).view(np.int8).reshape(len(panels), TAP_COUNT, -1)


@compile_kernel
def convolve_group(source: Array, weights: Array, connections: Connections, output: Array) -> None:
    """Convolve a group of uint8 images into the int32 `output`. It is exact modulo 2**16."""
    starts, pairs = connections
    panel_count, _, tap_bytes = weights.shape
    step_count = tap_bytes // STEP_BYTES
    source_stride, output_stride = source.size // GROUP_SIZE, output.size // GROUP_SIZE
    output.fill(0)
    for panel in range(panel_count):
        for position in range(len(starts) - 1):
            tile = create_tile()
            for pair in range(starts[position], starts[position + 1]):
                left = pairs[pair, 0] * step_count * STEP_DEPTH
                right = (panel * TAP_COUNT + pairs[pair, 1]) * tap_bytes
                for _ in range(step_count // 4):
                    for _ in range(4):  # a constant count, which LLVM unrolls
                        tile = accumulate_step(tile, source, left, source_stride, weights, right)
                        left, right = left + STEP_DEPTH, right + STEP_BYTES
            add_tile(tile, output, (position * panel_count + panel) * TILE_COLUMNS, output_stride)


@compile_kernel
def interleave_group(source: Array, mask: int, panels: Array, group: int) -> None:
    """Store a group's bytes, XOR `mask`, in uint32 (panel, group, position, channel) `panels`."""
    images = source.reshape(GROUP_SIZE, -1)
    words = np.empty(images.shape[1], np.uint32)
    for i in range(len(words)):
        word = images[0, i] | images[1, i] << 8 | images[2, i] << 16 | images[3, i] << 24
        words[i] = word ^ mask
    panel_count, _, position_count, _ = panels.shape
    blocks = words.reshape(position_count, panel_count, TILE_COLUMNS)
    for panel in range(panel_count):
        for position in range(position_count):
            for i in range(TILE_COLUMNS):
                panels[panel, group, position, i] = blocks[position, panel, i]


@compile_kernel
def correlate_panels(inputs: Array, gradients: Array, connections: Connections) -> Array:
    """Sum unsigned `inputs` times signed `gradients` over the images, as (tap, input, output)."""
    starts, pairs = connections
    input_panel_count, group_count, input_positions, _ = inputs.shape
    output_panel_count, _, output_positions, _ = gradients.shape
    input_count, output_count = input_panel_count * TILE_COLUMNS, output_panel_count * TILE_COLUMNS
    output = np.zeros((TAP_COUNT, input_count, output_count), np.int32)
    left, right = inputs.view(np.uint8), gradients.view(np.int8)
    offsets = np.empty((MAX_EXACT_STEPS, 2), np.int64)
    for tap in range(TAP_COUNT):
        pair_count = starts[tap + 1] - starts[tap]
        for first in range(0, group_count * pair_count, MAX_EXACT_STEPS):
            step_count = min(group_count * pair_count - first, MAX_EXACT_STEPS)
            for step in range(step_count):
                group, pair = divmod(first + step, pair_count)
                pair += starts[tap]
                offsets[step, 0] = (group * input_positions + pairs[pair, 0]) * STEP_BYTES
                offsets[step, 1] = (group * output_positions + pairs[pair, 1]) * STEP_BYTES
            for panel in range(output_panel_count):
                right_start = panel * right.strides[0]
                for channel in range(0, input_count, TILE_ROWS):
                    left_start = channel // TILE_COLUMNS * left.strides[0]
                    left_start += channel % TILE_COLUMNS * STEP_DEPTH
                    tile = create_tile()
                    for step in range(step_count):
                        i, j = left_start + offsets[step, 0], right_start + offsets[step, 1]
                        tile = accumulate_step(tile, left, i, STEP_DEPTH, right, j)
                    index = (tap * input_count + channel) * output_count + panel * TILE_COLUMNS
                    add_tile(tile, output, index, output_count)
    return output
