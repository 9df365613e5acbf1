"""Packs images into arrays on disk, so that a run starts in seconds and its memory is bounded."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from edge_jpeg.common.console import track_progress
from edge_jpeg.jpeg.pixels import read_image
from studies.bundled.views import PLANES_BYTES, decode_planes


@dataclass(frozen=True)
class PackedImages:
    planes: NDArray[np.uint8]

    def read_planes(self, indices: Tensor) -> Tensor:
        return torch.from_numpy(self.planes[indices.numpy()])


def hash_paths(paths: Sequence[Path]) -> str:
    """Return the key of a cache file. The recipes' images are assumed not to change."""
    return hashlib.sha256("\0".join(map(str, paths)).encode()).hexdigest()[:16]


def pack_images(paths: Sequence[Path], cache_directory: Path) -> PackedImages:
    pack_path = cache_directory / f"planes-{hash_paths(paths)}.npy"
    if not pack_path.exists():
        partial_path = pack_path.with_suffix(".partial")
        planes = np.lib.format.open_memmap(partial_path, "w+", np.uint8, (len(paths), PLANES_BYTES))
        for index, path in enumerate(track_progress(paths, "Packing images")):
            planes[index] = decode_planes(read_image(path))
        planes.flush()
        partial_path.replace(pack_path)
    return PackedImages(np.load(pack_path, mmap_mode="r"))
