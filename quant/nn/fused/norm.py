"""Batch norm, shortcut and quantised PReLU, in two passes over the activations each way."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd import Function

from quant.nn.functional import LEVELS_PER_UNIT, MAX_LEVEL
from quant.nn.fused.dispatch import (
    Array,
    compile_kernel,
    from_rows,
    map_slices,
    sum_channels,
    tile_channels,
    to_rows,
)

# As float32, since a Python float would promote a kernel's arithmetic to float64.
_LEVELS, _STEP, _LIMIT = np.array([LEVELS_PER_UNIT, 1 / LEVELS_PER_UNIT, MAX_LEVEL], np.float32)
_ZERO, _ONE, _HALF = np.array([0, 1, 0.5], np.float32)


@compile_kernel
def _sum_moments(sums: Array, origin: Array) -> Array:
    """Sum the powers of `sums - origin`. An origin near the mean avoids cancellation."""
    moments = np.zeros((2, sums.shape[2]), np.float32)
    for n in range(len(sums)):
        for row in range(sums.shape[1]):
            for i in range(sums.shape[2]):
                deviation = sums[n, row, i] - origin[i]
                moments[0, i] += deviation
                moments[1, i] += deviation * deviation
    return moments


@compile_kernel
def _activate_rows(
    sums: Array, shortcut: Array, levels: Array, output: Array, parameters: Array
) -> None:
    gain, offset, slope = parameters[0], parameters[1], parameters[2]
    for n in range(len(sums)):
        for row in range(sums.shape[1]):
            for i in range(sums.shape[2]):
                value = sums[n, row, i] * gain[i] + offset[i]
                if len(shortcut):
                    value += shortcut[n, row, i]
                level = np.rint(value * _LEVELS)
                levels[n, row, i] = np.int32(level)
                level = max(level, _ZERO) + min(level, _ZERO) * slope[i]
                output[n, row, i] = np.rint(min(max(level, -_LIMIT), _LIMIT)) * _STEP


@compile_kernel
def _backpropagate_prelu(
    gradient: Array, sums: Array, levels: Array, output: Array, parameters: Array
) -> Array:
    """Return the sums for the gradients of the bias, the gain and the slope."""
    mean, slope = parameters[0], parameters[1]
    totals = np.zeros((3, sums.shape[2]), np.float32)
    for n in range(len(sums)):
        for row in range(sums.shape[1]):
            for i in range(sums.shape[2]):
                level = np.float32(levels[n, row, i])
                factor = slope[i]
                factor = factor if level < 0 else _ONE
                value = gradient[n, row, i]
                value = value if abs(level * factor) <= _LIMIT - _HALF else _ZERO
                totals[2, i] += value * min(level, _ZERO)
                output[n, row, i] = value * factor
            for i in range(sums.shape[2]):
                value = output[n, row, i]
                totals[0, i] += value
                totals[1, i] += value * (sums[n, row, i] - mean[i])
    return totals


@compile_kernel
def _backpropagate_norm(gradient: Array, sums: Array, output: Array, parameters: Array) -> None:
    gain, sum_gain, offset = parameters[0], parameters[1], parameters[2]
    for n in range(len(sums)):
        for row in range(sums.shape[1]):
            for i in range(sums.shape[2]):
                output[n, row, i] = (
                    gradient[n, row, i] * gain[i] + sums[n, row, i] * sum_gain[i] + offset[i]
                )


class _NormPrelu(Function):
    @staticmethod
    def forward(
        ctx: Any, sums: Tensor, shortcut: Tensor | None, norm: Any, *parameters: Tensor
    ) -> Tensor:
        weight, bias, slope = (parameter.detach().numpy() for parameter in parameters)
        rows, channel_count = to_rows(sums), len(weight)
        count = rows.size // channel_count
        origin = rows[0, 0, :channel_count]
        moments = map_slices(_sum_moments, (rows,), tile_channels(origin, rows))
        deviation, square = sum_channels(moments, channel_count) / count
        mean, variance = origin + deviation, np.maximum(square - deviation**2, 0)
        _update_running_statistics(norm, mean, variance * count / max(count - 1, 1))
        precision = 1 / np.sqrt(variance + norm.eps)
        gain = weight * precision
        levels, output = np.empty(rows.shape, np.int16), np.empty_like(rows)
        map_slices(
            _activate_rows,
            (rows, rows[:0] if shortcut is None else to_rows(shortcut), levels, output),
            tile_channels(np.stack([gain, bias - gain * mean, slope]), rows),
        )
        ctx.save_for_backward(*map(torch.from_numpy, (rows, levels)))
        ctx.statistics, ctx.count = (mean, precision, gain, slope), count
        return from_rows(output, channel_count)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, levels = (tensor.numpy() for tensor in ctx.saved_tensors)
        mean, precision, gain, slope = ctx.statistics
        shortcut_gradient, sum_gradient = np.empty_like(rows), np.empty_like(rows)
        totals = map_slices(
            _backpropagate_prelu,
            (to_rows(gradient), rows, levels, shortcut_gradient),
            tile_channels(np.stack([mean, slope]), rows),
        )
        bias_gradient, covariance, slope_gradient = sum_channels(totals, len(mean))
        sum_gain = -gain * covariance * precision**2 / ctx.count
        offset = -gain * bias_gradient / ctx.count - sum_gain * mean
        map_slices(
            _backpropagate_norm,
            (shortcut_gradient, rows, sum_gradient),
            tile_channels(np.stack([gain, sum_gain, offset]), rows),
        )
        parameter_gradients = covariance * precision, bias_gradient, slope_gradient * _STEP
        return (
            from_rows(sum_gradient, len(mean)),
            from_rows(shortcut_gradient, len(mean)) if ctx.needs_input_grad[1] else None,
            None,
            *(torch.from_numpy(values).float() for values in parameter_gradients),
        )


def _update_running_statistics(norm: Any, mean: Array, variance: Array) -> None:
    norm.num_batches_tracked += 1
    momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    for running, values in ((norm.running_mean, mean), (norm.running_var, variance)):
        running.lerp_(torch.from_numpy(values).float(), momentum)


def normalise_and_activate(
    sums: Tensor, shortcut: Tensor | None, norm: nn.BatchNorm2d, slope: Tensor
) -> Tensor:
    """Equal to `QuantisedPrelu.apply(norm(sums) + shortcut, slope)` in training mode."""
    output: Tensor = _NormPrelu.apply(sums, shortcut, norm, norm.weight, norm.bias, slope)
    return output
