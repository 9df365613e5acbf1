"""The teacher's embeddings of a list of images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from edge_jpeg.jpeg.pixels import Pixels, read_image
from edge_jpeg.modelfile.spec import InputSpec
from quant.data.loading import MAX_STORED_SIDE, decode_region
from quant.distillation.pretrained import Embedder, Embedding, Projection
from quant.distillation.pseudo_labels import DEFAULT_TEACHER
from studies.bundled.images import hash_paths

IMAGE_SIDE = 112  # 8x8 patches, at under half the cost of the side that `train` uses


def load_embeddings(paths: Sequence[Path], cache_directory: Path) -> Embedding:
    """Return centred vectors and float16 maps, which are memory-mapped."""
    cache_path = cache_directory / f"embeddings-{hash_paths(paths)}.pt"
    if not cache_path.exists():
        torch.save(_embed_images(paths), partial_path := cache_path.with_suffix(".partial"))
        partial_path.replace(cache_path)
    embeddings: Embedding = torch.load(cache_path, mmap=True)
    return embeddings


def _embed_images(paths: Sequence[Path]) -> Embedding:
    images = _DecodedImages(paths)
    embedder = Embedder(DEFAULT_TEACHER, IMAGE_SIDE)
    projection = Projection(embedder, images)
    vectors, maps = [], []
    for embeddings in embedder.iter_embeddings(images, len(paths)):
        batch_vectors, batch_maps = projection.project_embeddings(*embeddings)
        vectors.append(batch_vectors)
        maps.append(batch_maps.half())
    return torch.cat(vectors), torch.cat(maps)


class _DecodedImages(Sequence[Pixels]):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return decode_region(read_image(self._paths[index]), InputSpec(), MAX_STORED_SIDE)
