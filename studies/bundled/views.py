"""Computes the dct inputs of random views from pixels, several times faster than encoding JPEGs."""

import io
import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from quant.nn.fused.dispatch import Array, compile_kernel

CELLS = 16  # per side
LUMA_SIDE, CHROMA_SIDE = 128, 64  # twice the resolution of the dct input
PLANES_BYTES = LUMA_SIDE**2 + 2 * CHROMA_SIDE**2
# The (vertical, horizontal) frequencies of a cell's channels, in zigzag order.
LUMA_FREQUENCIES = ((0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2), (0, 3), (1, 2), (2, 1), (3, 0))
CHROMA_FREQUENCIES = LUMA_FREQUENCIES[:3]
LOW_LIGHT_PROBABILITY = 0.2
MIN_EXPOSURE = 0.25

_ORDERS = torch.tensor(LUMA_FREQUENCIES + 2 * CHROMA_FREQUENCIES).sum(1)
_IS_LUMA = torch.arange(len(_ORDERS)) < len(LUMA_FREQUENCIES)
_IS_BRIGHTNESS = _IS_LUMA & (_ORDERS == 0)


class Crops(NamedTuple):
    """Rectangles as (view, x or y), in fractions of the image. A negative width mirrors."""

    origins: Tensor
    sizes: Tensor


def decode_planes(jpeg: bytes) -> NDArray[np.uint8]:
    """Return the Y, Cb and Cr planes of the image stretched to a square, flat and joined."""
    image = Image.open(io.BytesIO(jpeg))
    image.draft("YCbCr", (LUMA_SIDE, LUMA_SIDE))
    sides = LUMA_SIDE, CHROMA_SIDE, CHROMA_SIDE
    planes = zip(image.convert("YCbCr").split(), sides, strict=True)
    resized = (plane.resize((side, side), Image.Resampling.LANCZOS) for plane, side in planes)
    return np.concatenate([np.asarray(plane).ravel() for plane in resized])


def draw_crops(strengths: Tensor) -> Crops:
    """Strength 0 only mirrors, and 1 crops down to about half of each side."""
    zoom, aspect, x, y, mirror = torch.rand(5, len(strengths))
    log_sizes = -0.55 * zoom[:, None] + 0.15 * (2 * aspect[:, None] - 1) * torch.tensor([1, -1])
    sizes = (strengths[:, None] * log_sizes).exp().clamp(max=1)
    origins = torch.stack([x, y], 1) * (1 - sizes)
    is_mirrored = (mirror[:, None] < 0.5) & torch.tensor([True, False])
    return Crops(origins + is_mirrored * sizes, torch.where(is_mirrored, -sizes, sizes))


@compile_kernel
def _resample_rows(source: Array, origin: float, size: float, output: Array) -> None:
    """Set each output row to the mean of the source rows over its part of the crop."""
    step = size * len(source) / len(output)
    output.fill(0)
    for row in range(len(output)):
        top = origin * len(source) + step * row + min(step, 0)
        bottom = top + abs(step)
        for source_row in range(max(int(top), 0), min(math.ceil(bottom), len(source))):
            weight = np.float32((min(bottom, source_row + 1) - max(top, source_row)) / abs(step))
            for i in range(output.shape[1]):
                output[row, i] += weight * np.float32(source[source_row, i])


@compile_kernel
def _resample_planes(planes: Array, origins: Array, sizes: Array, side: int) -> Array:
    """Area-resample the crops of (image, plane, row, column) to (image, plane, column, row)."""
    output = np.empty((len(planes), planes.shape[1], side, side), np.float32)
    rows = np.empty((side, planes.shape[3]), np.float32)
    columns = np.empty((planes.shape[3], side), np.float32)
    for n in range(len(planes)):
        for plane in range(planes.shape[1]):
            _resample_rows(planes[n, plane], origins[n, 1], sizes[n, 1], rows)
            for column in range(len(columns)):
                for row in range(side):
                    columns[column, row] = rows[row, column]
            _resample_rows(columns, origins[n, 0], sizes[n, 0], output[n, plane])
    return output


@cache
def _get_cell_transform(side: int, frequencies: tuple[tuple[int, int], ...]) -> Tensor:
    """Map a cell's samples to its DCT coefficients, in the units of the dct input."""
    steps = torch.arange(side)
    cosines = (math.pi * steps[:, None] * (steps + 0.5) / side).cos() / side
    cosines[1:] *= math.sqrt(2)
    bases = [cosines[v].outer(cosines[u]) * (2 if v + u else 1) for v, u in frequencies]
    return torch.stack(bases, 2).flatten(0, 1)


def compute_inputs(planes: Tensor, crops: Crops) -> Tensor:
    """Return the unrounded NHWC dct input of each crop of `decode_planes` rows."""
    luma, chroma = planes.split([LUMA_SIDE**2, 2 * CHROMA_SIDE**2], 1)
    channels = []
    for pixels, source_side, side, frequencies in (
        (luma, LUMA_SIDE, 4, LUMA_FREQUENCIES),
        (chroma, CHROMA_SIDE, 2, CHROMA_FREQUENCIES),
    ):
        squares = pixels.unflatten(1, (-1, source_side, source_side)).contiguous()
        origins, sizes = (values.numpy() for values in crops)
        resampled = _resample_planes(squares.numpy(), origins, sizes, CELLS * side)
        samples = torch.from_numpy(resampled).sub_(128).mT
        cells = samples.unflatten(3, (CELLS, side)).unflatten(2, (CELLS, side))
        rows = cells.permute(0, 2, 4, 1, 3, 5).flatten(4)
        channels.append((rows @ _get_cell_transform(side, frequencies)).flatten(3))
    return torch.cat(channels, 3)


def degrade_inputs(inputs: Tensor, strength: float, greyscale_fraction: float) -> Tensor:
    """Apply a camera's colour, exposure, blur and noise, which are linear in the input."""
    saturation, contrast, brightness, sharpness, darkness = 2 * torch.rand(5, len(inputs), 1) - 1
    is_grey, is_dark = (
        torch.rand(len(inputs), 1) < probability
        for probability in (greyscale_fraction, LOW_LIGHT_PROBABILITY)
    )
    cast, ripple = 2 * torch.rand(2, len(inputs), len(_ORDERS)) - 1
    log_gains = 0.3 * strength * (contrast + saturation * ~_IS_LUMA)
    gains = (log_gains + (0.16 * sharpness**3 + 0.04 * ripple) * _ORDERS).exp()
    offsets = strength * torch.where(_IS_LUMA, 30 * brightness, 8 * cast**3) * (_ORDERS == 0)
    exposure = MIN_EXPOSURE ** (darkness.abs() * is_dark)
    factors = exposure * (_IS_LUMA | ~is_grey)
    offsets = factors * offsets + 128 * (exposure - 1) * _IS_BRIGHTNESS
    noise = torch.randn(CELLS, CELLS, len(_ORDERS))  # shared, as drawing it is slow
    noise_gains = (0.3 + 2 * torch.rand(len(inputs), 1) ** 4) * (_IS_LUMA | ~is_grey)
    outputs = torch.addcmul(offsets[:, None, None], inputs, (factors * gains)[:, None, None])
    return outputs.addcmul_(noise_gains[:, None, None], noise).round_().clamp_(-127, 127)
