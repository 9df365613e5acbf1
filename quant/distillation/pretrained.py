"""Embeds images with a pretrained pixel model, as a vector and a feature map each."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from edge_jpeg.common.cache import read_cache_entry, write_cache_entry
from edge_jpeg.common.console import track_progress
from edge_jpeg.errors import ModelError
from edge_jpeg.jpeg.pixels import Pixels
from quant.device import select_device, select_dtype

IMAGE_SIDE = 168  # a multiple of the 14-pixel patch size, at half the cost of 224
MAP_SIDE = 8
MAP_CHANNELS = 128
BATCH_SIZE = 32
PROJECTION_SAMPLE_SIZE = 512
_CACHE_NAMESPACE = "teacher"

type Embedding = tuple[Tensor, Tensor]  # a vector and a feature map, or a batch of each


def load_pretrained_model(name: str, **options: Any) -> Any:
    """Create a timm model with its published weights. Cached weights cause no request.

    Raises:
        ModelError: The name is unknown, or the weights cannot be downloaded or read.
    """
    import huggingface_hub
    import timm

    architecture = name.removeprefix("hf-hub:timm/").removeprefix("timm/")
    try:
        config = timm.models.get_pretrained_cfg(architecture)
        if config and config.hf_hub_id:
            file_name = config.hf_hub_filename or "model.safetensors"
            path = huggingface_hub.try_to_load_from_cache(config.hf_hub_id, file_name)
            if isinstance(path, str):
                options["pretrained_cfg_overlay"] = {"file": path, "custom_load": False}
        return timm.create_model(architecture, pretrained=True, **options)
    except Exception as error:  # the hub, its HTTP client and safetensors share no base class
        cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise ModelError(f"{name}: cannot load this teacher from timm: {cause}") from error


def resize_for_teacher(image: Pixels, side: int = IMAGE_SIDE) -> Pixels:
    """Return the image at the teacher's input size, channels first."""
    return np.array(Image.fromarray(image).resize((side, side))).transpose(2, 0, 1)


class Embedder:
    """Runs the timm model `name`, which is loaded only when an embedding is not cached."""

    def __init__(self, name: str, image_side: int = IMAGE_SIDE) -> None:
        self._name, self._image_side, self._device = name, image_side, select_device()
        self._dtype = select_dtype(self._device)
        self._model: Any = None

    def load_model(self) -> Any:
        """Return the timm model. Raises ModelError if it is unavailable."""
        if self._model is not None:
            return self._model
        options = {"dynamic_img_size": True} if "vit_" in self._name else {}
        model = load_pretrained_model(self._name, num_classes=0, **options)
        if not hasattr(model, "forward_intermediates"):
            raise ModelError(f"{self._name}: this timm model provides no feature map")
        self._model = model.eval().to(self._device, self._dtype)
        return self._model

    @torch.no_grad()
    def embed_batch(self, pixels: Tensor) -> Embedding:
        """Embed a batch of resized images with values from 0 to 255."""
        model = self.load_model()
        mean, std = (
            255 * torch.tensor(model.pretrained_cfg[key], device=self._device).view(3, 1, 1)
            for key in ("mean", "std")
        )
        normalised = ((pixels.to(self._device) - mean) / std).to(self._dtype)
        features, (maps,) = model.forward_intermediates(normalised, indices=1, norm=True)
        return model.forward_head(features), functional.adaptive_avg_pool2d(maps, MAP_SIDE)

    def iter_embeddings(self, images: Iterable[Pixels], image_count: int) -> Iterator[Embedding]:
        """Yield float16 batches. Each image is cached, so an interruption loses one batch."""
        batches = batched(images, BATCH_SIZE, strict=False)
        for batch in track_progress(batches, "Running the teacher", -(-image_count // BATCH_SIZE)):
            keys = [self._get_cache_key(image) for image in batch]
            entries = {key: read_cache_entry(_CACHE_NAMESPACE, key) for key in keys}
            missing = {k: image for k, image in zip(keys, batch, strict=True) if not entries[k]}
            if missing:
                resized = [resize_for_teacher(each, self._image_side) for each in missing.values()]
                pixels = torch.from_numpy(np.stack(resized))
                for key, *embedding in zip(missing, *self.embed_batch(pixels), strict=True):
                    entries[key] = content = _serialise_tensors(embedding)
                    write_cache_entry(_CACHE_NAMESPACE, key, content)
            vectors, maps = zip(*(_parse_embedding(entries[key]) for key in keys), strict=True)
            yield torch.stack(vectors), torch.stack(maps)

    def compute_vectors(self, images: Sequence[Pixels]) -> Tensor:
        return torch.cat([v for v, _ in self.iter_embeddings(images, len(images))]).float()

    def _get_cache_key(self, image: Pixels) -> bytes:
        prefix = f"{self._name} {self._image_side} {MAP_SIDE} {image.shape}".encode()
        return prefix + hashlib.sha256(image).digest()


def _serialise_tensors(tensors: Iterable[Tensor]) -> bytes:
    buffer = io.BytesIO()
    for tensor in tensors:
        np.save(buffer, tensor.half().cpu().numpy())
    return buffer.getvalue()


def _parse_embedding(content: bytes | None) -> Embedding:
    buffer = io.BytesIO(content or b"")
    return torch.from_numpy(np.load(buffer)), torch.from_numpy(np.load(buffer))


class Projection:
    """Centres embeddings on a sample of `images`, and reduces maps to principal components."""

    def __init__(self, embedder: Embedder, images: Sequence[Pixels]) -> None:
        indices = range(0, len(images), -(-len(images) // PROJECTION_SAMPLE_SIZE))
        batches = embedder.iter_embeddings((images[index] for index in indices), len(indices))
        vectors, maps = (torch.cat(parts).float() for parts in zip(*batches, strict=True))
        # The mean at each map position encodes the position, not the content.
        self._vector_mean, self._map_mean = vectors.mean(0), maps.mean(0)
        rows = (maps - self._map_mean).movedim(1, 3).flatten(0, 2)
        self._components = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -MAP_CHANNELS:]
        self.widths = vectors.shape[1], self._components.shape[1]

    def project_embeddings(self, vectors: Tensor, maps: Tensor) -> Embedding:
        device = vectors.device
        centred_maps = maps - self._map_mean.to(device)
        components = torch.einsum("nchw,ck->nkhw", centred_maps, self._components.to(device))
        return vectors - self._vector_mean.to(device), components
