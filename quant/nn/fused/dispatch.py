"""Compiles the fused kernels, and runs them on slices of a batch in torch's number of threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Array = NDArray[Any]

GROUP_SIZE = 4  # images per register tile; a slice of a batch holds whole groups


def is_fusable(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    kernel = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    with suppress(RuntimeError):  # no cache directory is writable
        kernel.enable_caching()
    return cast(Function, kernel)


@cache
def _get_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count)


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map in a persistent pool and in this thread, as a step makes dozens of short calls."""
    others = _get_pool(torch.get_num_threads()).map(function, items[1:])
    return [function(items[0]), *others]


def map_slices[Result](
    kernel: Callable[..., Result], batch_arrays: tuple[Array, ...], *arguments: Any
) -> list[Result]:
    """Call `kernel` on matching slices of `batch_arrays`, followed by `arguments`."""
    thread_count, image_count = torch.get_num_threads(), len(batch_arrays[0])
    size = GROUP_SIZE * -(-image_count // (GROUP_SIZE * thread_count))

    def run_slice(start: int) -> Result:
        return kernel(*(array[start : start + size] for array in batch_arrays), *arguments)

    return map_threads(run_slice, range(0, image_count, size))


def to_rows(tensor: Tensor) -> Array:
    """View NCHW as (image, row, column and channel). Vectorised loops need long rows."""
    return tensor.detach().permute(0, 2, 3, 1).contiguous().flatten(2).numpy()


def from_rows(rows: Array, channel_count: int) -> Tensor:
    return torch.from_numpy(rows).view(*rows.shape[:2], -1, channel_count).permute(0, 3, 1, 2)


def tile_channels(values: Array, rows: Array) -> Array:
    """Repeat per-channel `values`, along their last axis, to the length of a row."""
    return np.tile(values.astype(np.float32), rows.shape[2] // values.shape[-1])


def sum_channels(row_sums: list[Array], channel_count: int) -> Array:
    """Reduce the slices' (quantity, row) sums to (quantity, channel)."""
    totals = np.sum(row_sums, 0, np.float64)
    return cast(Array, totals.reshape(len(totals), -1, channel_count).sum(1))
