"""The trainable convolutions, and their folding to the integers that a device runs.

In training mode a block uses batch statistics and rounds where a device does. In evaluation mode a
quantised block runs the folded integer arithmetic, so its output equals the device's.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import torch
from brevitas.nn import QuantConv2d
from torch import Tensor, nn
from torch.nn import functional

from edge_jpeg.limits import SLOPE_SHIFT
from edge_jpeg.modelfile.spec import (
    MAX_PRODUCT,
    Convolution,
    FloatNode,
    get_edge_padding,
    get_onnx_pads,
)
from quant.nn.functional import LEVELS_PER_UNIT, OffsetSign, QuantisedPrelu, reshape_per_channel
from quant.nn.fused.convolution import BinaryConvolution, is_convolution_supported
from quant.nn.fused.dispatch import is_fusable
from quant.nn.fused.norm import normalise_and_activate
from quant.nn.quantisers import ACTIVATION_STEPS, FLOAT, Activation, get_weight_options

BINARY_SHIFT = 12  # fraction bits of the folded multipliers
INTEGER_SHIFT = 16
MAX_SLOPE = 127 / 2**SLOPE_SHIFT
SUM_BITS = 18  # a wider sum is shifted down first, so that its product fits 32 bits


class InputEncoding(Enum):
    ACTIVATIONS = auto()
    RAW_BITS = auto()  # as +1 and -1
    INPUT_LEVELS = auto()


@dataclass
class Requantisation:
    """A batch norm and PReLU as integers."""

    sum_shift: int
    multipliers: Tensor
    biases: Tensor
    shift: int
    slopes: Tensor


def to_array(values: Tensor, dtype: type[np.number[Any]] = np.float32) -> Any:
    return values.detach().cpu().numpy().astype(dtype)


class ConvBlock(nn.Module):
    """A convolution, then batch norm, a shortcut if it is 3x3, and PReLU."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        bits: int,
        size: int = 1,
        stride: int = 1,
        encoding: InputEncoding = InputEncoding.ACTIVATIONS,
    ) -> None:
        super().__init__()
        self.size, self.stride, self.bits, self.encoding = size, stride, bits, encoding
        self.conv = QuantConv2d(
            in_channels, out_channels, size, stride, bias=False, **get_weight_options(bits)
        )
        is_quantising = encoding is InputEncoding.ACTIVATIONS and bits != FLOAT
        self.threshold = nn.Parameter(torch.zeros(in_channels)) if is_quantising else None
        self.activation = Activation(bits)
        self.norm = nn.BatchNorm2d(out_channels)
        self.slope = nn.Parameter(torch.full((out_channels,), 0.5))
        self.set_bit_fraction: Tensor | None = None  # of -1 inputs in the last training batch
        nn.init.constant_(self.norm.weight, 0.5 if size == 3 else 1.0)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training and self.bits != FLOAT:
            return self._forward_folded(x)
        sums, shortcut = self._compute_sums_and_shortcut(x)
        if self.bits != FLOAT and is_fusable(x):
            return normalise_and_activate(sums, shortcut, self.norm, self.slope)
        y = self.norm(sums) if shortcut is None else self.norm(sums) + shortcut
        if self.bits == FLOAT:
            return functional.prelu(y, self.slope.to(y))
        output: Tensor = QuantisedPrelu.apply(y, self.slope.to(y))
        return output

    def _compute_sums_and_shortcut(self, x: Tensor) -> tuple[Tensor, Tensor | None]:
        conv = self.conv
        if self.size == 1:
            return self.compute_sums(x), None
        is_binary = self.bits == 1 and not conv.weight_quant.disable_quant
        if not (is_binary and is_fusable(x) and is_convolution_supported(conv.weight)):
            return self.compute_sums(x), self._compute_shortcut(x)
        conv.weight.data.clamp_(-1, 1)  # as the weight quantiser does
        sums, pooled, self.set_bit_fraction = BinaryConvolution.apply(
            x, self.threshold, conv.weight, self.stride
        )
        return sums, self._repeat_channels(pooled)

    def compute_sums(self, x: Tensor) -> Tensor:
        """Return the batch norm's input."""
        if self.threshold is not None:
            if self.bits == 1:
                return self._convolve_binary(OffsetSign.apply(x, self.threshold.to(x)))
            x = self.activation(x - reshape_per_channel(self.threshold).to(x))
        sums: Tensor = self.conv(self._pad_input(x))
        return sums

    def _convolve_binary(self, offset_signs: Tensor) -> Tensor:
        """Convolve signs given as 0 for +1 and -2 for -1, and record their set-bit fraction."""
        self.set_bit_fraction = offset_signs.mean(dtype=torch.float32) / -2
        weights = self.conv.weight
        if not self.conv.weight_quant.disable_quant:
            weights = self.conv.quant_weight().value
        # The bias undoes the offset. The batch norm cancels its gradient.
        bias = weights.detach().sum((1, 2, 3))
        if self.stride == 1:
            return functional.conv2d(offset_signs, weights, bias, padding=self.size // 2)
        return functional.conv2d(self._pad_input(offset_signs), weights, bias, self.stride)

    @torch.no_grad()
    def clamp_slopes(self) -> None:
        """Keep the slopes within the range of their folded int8 form. Call it after each step."""
        self.slope.clamp_(-MAX_SLOPE, MAX_SLOPE)

    def _pad_input(self, x: Tensor, value: float = 0) -> Tensor:
        if self.size == 1:
            return x
        before, after = get_edge_padding(self.stride)
        # Omit the last row or column where the stride never reaches it.
        bottom, right = (after - (side + 1) % self.stride for side in x.shape[2:])
        return functional.pad(x, (before, right, before, bottom), value=value)

    def _compute_shortcut(self, x: Tensor) -> Tensor:
        if self.stride == 2:
            x = functional.max_pool2d(x, 2, ceil_mode=True)
        return self._repeat_channels(x)

    def _repeat_channels(self, x: Tensor) -> Tensor:
        copies = self.conv.out_channels // self.conv.in_channels
        return torch.cat([x] * copies, 1) if copies > 1 else x

    @property
    def input_step(self) -> float:
        """The real value of one integer step of the convolution's input."""
        bits = {
            InputEncoding.ACTIVATIONS: self.bits,
            InputEncoding.RAW_BITS: 1,
            InputEncoding.INPUT_LEVELS: 8,
        }[self.encoding]
        return ACTIVATION_STEPS[bits]

    def _forward_folded(self, x: Tensor) -> Tensor:
        levels = x * LEVELS_PER_UNIT
        if self.threshold is not None:
            # Adding 0.25 rounds ties up, as a shift does.
            x = self.activation(
                (levels - reshape_per_channel(self._get_integer_thresholds()) + 0.25)
                / LEVELS_PER_UNIT
            )
        integers = self._pad_input((x / self.input_step).round(), self.bits == 1)
        sums = (
            functional.conv2d(integers, self._get_integer_weights(), stride=self.stride)
            .round()
            .long()
        )
        folded = self._fold_norm()
        products = (sums >> folded.sum_shift) * reshape_per_channel(folded.multipliers)
        y = (products + reshape_per_channel(folded.biases)) >> folded.shift
        if self.size == 3:
            y = y + self._compute_shortcut(levels).long()
        sloped = (y * reshape_per_channel(folded.slopes) + (1 << (SLOPE_SHIFT - 1))) >> SLOPE_SHIFT
        return torch.where(y < 0, sloped, y).clamp(-128, 127) / LEVELS_PER_UNIT

    def _get_integer_weights(self) -> Tensor:
        quantised = self.conv.quant_weight()
        weights: Tensor = (quantised.value / quantised.scale).round()
        return weights

    def _get_integer_thresholds(self) -> Tensor:
        assert self.threshold is not None
        return (self.threshold * LEVELS_PER_UNIT).ceil().clamp(-128, 127)

    def _compute_gain_and_offset(self) -> tuple[Tensor, Tensor]:
        norm = self.norm
        assert norm.running_mean is not None and norm.running_var is not None
        gain = norm.weight.double() / (norm.running_var + norm.eps).sqrt()
        return gain, norm.bias - gain * norm.running_mean

    def _fold_norm(self) -> Requantisation:
        max_input = 1 if self.encoding is InputEncoding.RAW_BITS else 2 ** (self.bits - 1)
        max_sum = self.conv.weight[0].numel() * max_input * (2 ** (self.bits - 1))
        sum_shift = max((max_sum - 1).bit_length() - SUM_BITS, 0)
        shift = BINARY_SHIFT if self.bits == 1 else INTEGER_SHIFT
        gain, offset = (LEVELS_PER_UNIT * values for values in self._compute_gain_and_offset())
        gain = gain * self.conv.quant_weight().scale.flatten() * self.input_step
        offset = offset + gain * (2**sum_shift - 1) / 2 + 0.5  # both shifts round down
        # Only a constant channel has a gain large enough to be clamped.
        max_bias = MAX_PRODUCT // 2
        limit = max_bias // (
            (self._get_integer_weights().abs().sum((1, 2, 3)).long() * max_input >> sum_shift) + 1
        )
        multipliers = (gain * 2 ** (shift + sum_shift)).round().long().clamp(-limit, limit)
        biases = (offset * 2**shift).round().long().clamp(-max_bias, max_bias)
        slopes = (self.slope * 2**SLOPE_SHIFT).round().long().clamp(-128, 127)
        return Requantisation(sum_shift, multipliers, biases, shift, slopes)

    @torch.no_grad()
    def fold(self) -> Convolution | FloatNode:
        if self.bits == FLOAT:
            gain, offset = self._compute_gain_and_offset()
            weights = self.conv.weight * gain.view(-1, 1, 1, 1)
            tensors = {"weights": weights, "biases": offset, "slopes": self.slope}
            attributes: dict[str, Any] = {"group": 1, "strides": [self.stride] * 2}
            if self.size == 3:
                attributes["pads"] = get_onnx_pads(self.stride)
            operator = "FloatResidual" if self.size == 3 else "FloatPointwise"
            return FloatNode(operator, {k: to_array(v) for k, v in tensors.items()}, attributes)
        folded = self._fold_norm()
        return Convolution(
            weights=to_array(self._get_integer_weights().permute(0, 2, 3, 1), np.int8),
            bits=self.bits,
            stride=self.stride,
            groups=1,
            thresholds=None
            if self.threshold is None
            else to_array(self._get_integer_thresholds(), np.int8),
            sum_shift=folded.sum_shift,
            multipliers=to_array(folded.multipliers, np.int32),
            biases=to_array(folded.biases, np.int32),
            shift=folded.shift,
            slopes=to_array(folded.slopes, np.int8),
        )


class BlockStem(nn.Module):
    """Processes each JPEG block's bits separately, with one ConvBlock each for luma and chroma."""

    def __init__(
        self, block_bits: int, features: int, bits: int, luma_blocks: int, mcu_blocks: int
    ) -> None:
        super().__init__()
        self.block_bits = block_bits
        self.counts = [count for count in (luma_blocks, mcu_blocks - luma_blocks) if count]
        self.units = nn.ModuleList(
            ConvBlock(block_bits, features, bits, encoding=InputEncoding.RAW_BITS)
            for _ in self.counts
        )

    def forward(self, bits: Tensor) -> Tensor:
        batch_size, _, rows, columns = bits.shape
        blocks = bits.permute(0, 2, 3, 1).reshape(batch_size, rows * columns, -1, self.block_bits)
        features = [
            unit(part.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
            for unit, part in zip(self.units, blocks.split(self.counts, 2), strict=True)
        ]
        return torch.cat(features, 2).reshape(batch_size, rows, columns, -1).permute(0, 3, 1, 2)

    def fold(self) -> Convolution | FloatNode:
        """Return one grouped convolution, with a group for each JPEG block of an MCU."""
        units: Any = zip(self.units, self.counts, strict=True)
        groups = [folded for unit, count in units for folded in [unit.fold()] * count]
        first = groups[0]
        if isinstance(first, FloatNode):
            tensors = {
                name: np.concatenate([g.tensors[name] for g in groups]) for name in first.tensors
            }
            return replace(
                first, tensors=tensors, attributes=first.attributes | {"group": len(groups)}
            )
        names = "weights", "multipliers", "biases", "slopes"
        arrays: Any = {name: np.concatenate([getattr(g, name) for g in groups]) for name in names}
        stem: Convolution = replace(first, groups=len(groups), **arrays)
        return stem
