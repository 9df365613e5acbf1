"""Batches of augmented inputs, computed by the kernels that will read the camera's frames."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, count, cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edge_jpeg.common.parallel import map_ordered
from edge_jpeg.inference.preprocessing import InputReader
from edge_jpeg.modelfile.spec import InputSpec
from edge_jpeg.options import InputKind
from quant.data.augment import Views
from quant.data.loading import ImageSet
from quant.recipe import InputPipeline, TrainingBudget

MIN_CUTMIX_STRENGTH = 0.6  # the CutMix probability is the augmentation strength minus this
CUTMIX_GRID_SIDE = 16  # a pasted rectangle's edges lie on this grid
MIN_STEPS_PER_EPOCH = 12
MIN_BATCH_SIZE = 16
MAX_BATCH_SIZE = 64
# A run with this many views has enough steps at a larger batch size, which is faster on a GPU.
LARGE_RUN_VIEW_COUNT = 1_000_000
LARGE_RUN_BATCH_SIZE = 256

# Each byte's bits, most significant first, as the bytes of one word.
_UNPACKED_BYTES = torch.from_numpy(np.unpackbits(np.arange(256, dtype=np.uint8)).view(np.int64))


class BatchSpec(NamedTuple):
    """Fully determines a batch, so that any worker builds the same one."""

    image_indices: NDArray[np.intp]
    strength: float
    seed: tuple[int, ...]


class Batch(NamedTuple):
    arrays: list[Tensor]  # for each input pipeline, the bytes of the engine's inputs
    teacher_arrays: list[Tensor]  # the rows of the teacher's stores for these images
    image_indices: Tensor
    transforms: Tensor  # the affine map from each view to its image
    cutmix_mask: Tensor  # 1 in the grid cells that come from the previous view

    def to(self, device: torch.device) -> Batch:
        def move_tensors(tensors: Iterable[Tensor]) -> list[Tensor]:
            return [tensor.to(device, non_blocking=True) for tensor in tensors]

        return Batch(
            move_tensors(self.arrays), move_tensors(self.teacher_arrays), *move_tensors(self[2:])
        )

    def mix_targets(self, targets: Tensor) -> Tensor:
        return torch.lerp(targets, targets.roll(1, 0), self.cutmix_mask.mean())


def to_network_input(input_spec: InputSpec, array: Tensor) -> Tensor:
    """Convert to the ONNX input layout. Bits are unpacked last, as they grow 8 times larger."""
    if input_spec.kind is not InputKind.BITS:
        return array.view(torch.int8)
    big_endian = array.unflatten(-1, (-1, 4)).flip(-1).flatten(-2)
    return _UNPACKED_BYTES.to(array.device, non_blocking=True)[big_endian.int()].view(torch.int8)


def get_batch_shape(images: ImageSet, budget: TrainingBudget) -> tuple[int, int]:
    """Return the number of steps in an epoch, and the batch size."""
    image_count = len(images.classes)
    is_large_run = image_count * (budget.epochs or 0) >= LARGE_RUN_VIEW_COUNT
    max_batch_size = LARGE_RUN_BATCH_SIZE if is_large_run else MAX_BATCH_SIZE
    batch_size = min(max(image_count // 10, MIN_BATCH_SIZE), max_batch_size)
    return max(image_count // batch_size, MIN_STEPS_PER_EPOCH), batch_size


def iter_batch_specs(
    images: ImageSet,
    budget: TrainingBudget,
    seed: int,
    first_epoch: int,
    get_strength: Callable[[int], float],
) -> Iterator[BatchSpec]:
    """Yield batches indefinitely. Each epoch has its own seed, so resuming changes no batch."""
    step_count, batch_size = get_batch_shape(images, budget)
    for epoch in count(first_epoch):
        random = np.random.default_rng([seed, epoch])
        indices = _draw_indices(images, step_count * batch_size, random)
        for step, batch_indices in enumerate(indices.reshape(step_count, batch_size), 1):
            yield BatchSpec(batch_indices, get_strength(epoch), (seed, epoch, step))


class BatchBuilder(Dataset[Batch]):
    def __init__(
        self,
        images: ImageSet,
        pipelines: Sequence[InputPipeline],
        mirror: bool,
        teacher_stores: Sequence[Sequence[NDArray[Any]]] = (),
    ) -> None:
        self._pixels, self._pipelines, self._mirror = images.pixels, pipelines, mirror
        self._teacher_stores = teacher_stores

    def __getitem__(self, spec: BatchSpec) -> Batch:
        random, indices = np.random.default_rng(spec.seed), spec.image_indices
        views = Views([self._pixels[i] for i in indices], spec.strength, self._mirror, random)
        arrays = self._read_views(views)
        mask = np.zeros((CUTMIX_GRID_SIDE, CUTMIX_GRID_SIDE), np.float32)
        if random.random() < spec.strength - MIN_CUTMIX_STRENGTH:
            apply_cutmix(arrays, mask, random)
        return Batch(
            [torch.from_numpy(array.view(np.uint8)) for array in arrays],
            [torch.from_numpy(np.stack([s[i] for i in indices])) for s in self._teacher_stores],
            *map(torch.from_numpy, (indices, views.transforms.astype(np.float32), mask)),
        )

    def _read_views(self, views: Views) -> list[NDArray[Any]]:
        # Raw bits and coefficients keep the paper's setting, without sensor degradations.
        keys = [(p.cameras, p.input.kind is InputKind.DCT) for p in self._pipelines]
        frames = {key: list(views.encode_frames(*key)) for key in set(keys)}
        return [_read_frames(p, frames[key]) for p, key in zip(self._pipelines, keys, strict=True)]

    def iter_batches(self, specs: Iterable[BatchSpec], device: torch.device) -> Iterator[Batch]:
        """Build batches in worker processes for a GPU, and otherwise between steps in threads."""
        if device.type == "cuda":
            yield from DataLoader(
                self,
                batch_size=None,
                sampler=specs,
                num_workers=max((os.process_cpu_count() or 1) - 1, 1),
                pin_memory=True,
                # Forked workers share the image stores.
                multiprocessing_context="fork" if sys.platform == "linux" else None,
            )
            return
        thread_count = torch.get_num_threads()
        for group in batched(specs, 2 * thread_count, strict=False):
            yield from list(map_ordered(self.__getitem__, group, thread_count))


def _read_frames(pipeline: InputPipeline, frames: list[bytes]) -> NDArray[Any]:
    """Compute the inputs of views, which are already cropped to the region and upright."""
    spec = pipeline.input
    readers = cycle(
        InputReader(InputSpec(spec.kind, spec.crop, spec.profile and camera))
        for camera in pipeline.cameras or [None]
    )
    return np.stack([next(readers).read(frame).array for frame in frames])


def _draw_indices(images: ImageSet, count: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Sample each class in proportion to the square root of its size, and its images evenly."""
    weights = np.bincount(images.classes)[images.classes] ** -0.5
    if images.sampling_weights is not None:
        weights *= images.sampling_weights
    permutation = random.permutation(len(weights))
    cumulative_weights = np.cumsum(weights[permutation])
    positions = (np.arange(count) + random.random()) * cumulative_weights[-1] / count
    return random.permutation(permutation[np.searchsorted(cumulative_weights, positions)])


def apply_cutmix(
    arrays: list[NDArray[Any]], mask: NDArray[np.float32], random: np.random.Generator
) -> None:
    """Paste a rectangle from each input into the next (Yun et al., 2019), and set it in `mask`."""
    side = int(CUTMIX_GRID_SIDE * np.sqrt(random.uniform(0, 0.5)))
    corner = random.integers(CUTMIX_GRID_SIDE - side + 1, size=2)
    mask[corner[0] : corner[0] + side, corner[1] : corner[1] + side] = 1
    for inputs in arrays:
        edges = np.array([corner, corner + side]) * inputs.shape[1:3] // CUTMIX_GRID_SIDE
        (top, left), (bottom, right) = edges
        patch = inputs[:, top:bottom, left:right]
        patch[:] = np.roll(patch, 1, axis=0)
