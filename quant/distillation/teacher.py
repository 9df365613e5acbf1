"""Teachers, which compute the distillation targets of each batch."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_jpeg.errors import ModelError
from edge_jpeg.inference.engine import create_engine
from edge_jpeg.inference.model import load
from edge_jpeg.options import InputKind
from quant.data.batches import Batch
from quant.data.loading import ImageSet
from quant.data.storage import ArrayStore
from quant.defaults import is_model_file
from quant.distillation.loss import TeacherTargets
from quant.distillation.pretrained import Embedder, Projection, resize_for_teacher
from quant.distillation.probe import LinearProbe
from quant.recipe import Recipe


class Teacher:
    """The base class, which provides no targets."""

    feature_widths: tuple[int, int] | None = None  # of its vectors and maps
    seen: Mapping[str, bytes] = MappingProxyType({})  # digests of its training images, by split
    stores: Sequence[ArrayStore] = ()  # per-image arrays, delivered as Batch.teacher_arrays

    def compute_targets(self, batch: Batch) -> TeacherTargets:
        return TeacherTargets()


def create_teacher(recipes: Sequence[Recipe], images: ImageSet, labels: tuple[str, ...]) -> Teacher:
    name = recipes[0].teacher
    if name is None:
        return Teacher()
    if is_model_file(name):
        return ModelFileTeacher(name, recipes, labels)
    return (ViewTeacher if recipes[0].every_view else ImageTeacher)(name, images)


class ImageTeacher(Teacher):
    """A pretrained model that runs once on each image.

    Its feature map then gets each view's affine transform and CutMix, which supervises every
    position of every view at almost no cost.
    """

    def __init__(self, name: str, images: ImageSet) -> None:
        embedder = Embedder(name)
        projection = Projection(embedder, images.pixels)
        self.feature_widths = projection.widths
        self.stores = [ArrayStore(images.pixels.spill_directory) for _ in range(2)]
        for embeddings in embedder.iter_embeddings(images.pixels, len(images.pixels)):
            projected = projection.project_embeddings(*embeddings)
            for store, tensors in zip(self.stores, projected, strict=True):
                for array in tensors.half().numpy():
                    store.append(array)

    def compute_targets(self, batch: Batch) -> TeacherTargets:
        return transform_embeddings(batch)


class ViewTeacher(Teacher):
    """A pretrained model that runs on each view, with a linear probe for its logits.

    A crop or a mix may not match its label, but these targets match it. See Beyer et al.,
    "A good teacher is patient and consistent" (2022).
    """

    def __init__(self, name: str, images: ImageSet) -> None:
        self._embedder = Embedder(name)
        self._probe = LinearProbe(self._embedder.compute_vectors(images.pixels), images.classes)
        self._projection = Projection(self._embedder, images.pixels)
        self.feature_widths = self._projection.widths
        self.stores = [ArrayStore(images.pixels.spill_directory)]
        for image in images.pixels:
            self.stores[0].append(resize_for_teacher(image))

    def compute_targets(self, batch: Batch) -> TeacherTargets:
        views = _transform_like_views(batch.teacher_arrays[0], batch)
        vectors, maps = self._embedder.embed_batch(views)
        logits = self._probe.compute_logits(vectors)
        return TeacherTargets(logits, *self._projection.project_embeddings(vectors, maps))


class ModelFileTeacher(Teacher):
    """A model with the student's input and labels, which scores each view."""

    def __init__(self, path: str, recipes: Sequence[Recipe], labels: tuple[str, ...]) -> None:
        spec = load(path).spec
        if spec.labels != labels:
            raise ModelError(f"{path}: expected a teacher with labels {labels}, got {spec.labels}")
        if any(spec.input != recipe.input for recipe in recipes):
            raise ModelError(
                f"{path}: expected a teacher with the student's input, region and rotation"
            )
        self.seen = spec.seen
        self._engine, self._score_scale = create_engine(spec), spec.score_scale
        self._dtype = np.uint32 if spec.input.kind is InputKind.BITS else np.int8

    def compute_targets(self, batch: Batch) -> TeacherTargets:
        arrays = batch.arrays[0].cpu().numpy().view(self._dtype)
        scores = np.stack([self._engine.score_input(array) for array in arrays])
        return TeacherTargets(torch.tensor(scores * self._score_scale).to(batch.cutmix_mask))


def transform_embeddings(batch: Batch) -> TeacherTargets:
    """Turn the whole images' vectors and maps, `batch.teacher_arrays`, into the views'."""
    vectors, maps = batch.teacher_arrays
    mixed_vectors = batch.mix_targets(functional.normalize(vectors.float()))
    return TeacherTargets(vectors=mixed_vectors, maps=_transform_like_views(maps, batch))


def _transform_like_views(planes: Tensor, batch: Batch) -> Tensor:
    """Apply the batch's affine transforms and CutMix to one stack of planes for each image."""
    grid = functional.affine_grid(batch.transforms, list(planes.shape), align_corners=False)
    views = functional.grid_sample(planes.float(), grid, padding_mode="border", align_corners=False)
    mask = functional.adaptive_avg_pool2d(batch.cutmix_mask[None], views.shape[-1])
    return torch.lerp(views, views.roll(1, 0), mask)
