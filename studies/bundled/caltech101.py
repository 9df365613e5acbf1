"""The Caltech-101 task, with unlabelled images that the teacher finds close to each class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_jpeg.common.files import JPEG_SUFFIXES, find_files
from edge_jpeg.evaluation.dataset import Sample
from edge_jpeg.evaluation.fingerprint import compute_fingerprint
from edge_jpeg.evaluation.near_duplicates import match_signatures
from edge_jpeg.jpeg.pixels import read_image
from edge_jpeg.options import Split
from quant.data.batches import CUTMIX_GRID_SIDE, Batch, apply_cutmix
from quant.distillation.loss import DistillationLoss
from quant.distillation.pretrained import Embedding
from quant.distillation.probe import LinearProbe
from quant.distillation.teacher import transform_embeddings
from quant.nn.networks import Network
from studies.bundled.images import PackedImages
from studies.bundled.objective import Hyperparameters, Objective
from studies.bundled.views import compute_inputs, degrade_inputs, draw_crops

LABELLED_FRACTION = 0.35  # of the views
NEIGHBOURS_PER_CLASS = 100
BASE_SAMPLING_WEIGHT = 0.4  # of an unlabelled image; each class that it is a neighbour of adds 1
CUTMIX_PROBABILITY = 0.4
LABEL_WEIGHT = 0.8  # of the true label in a labelled image's target; the rest is the teacher's
LOGIT_SCALE = 2.0  # calibrates the probe, as measured on a held-out fifth of the training split
DISTILLATION_WEIGHTS = (1.2, 0.4)  # at the start and at the end of a run


def select_unlabelled(directory: Path, samples: Sequence[Sample]) -> list[Path]:
    """Return the images that are no near-duplicate of a held-out sample."""
    paths = list(find_files(directory, JPEG_SUFFIXES))
    held_out = [compute_fingerprint(s.read())[1] for s in samples if s.split is not Split.TRAIN]
    signatures = [compute_fingerprint(read_image(path))[1] for path in paths]
    is_duplicate = match_signatures(np.stack(signatures), np.stack(held_out))
    return [paths[index] for index in np.flatnonzero(~is_duplicate)]


class DistillationObjective(Objective):
    def __init__(
        self, network: Network, images: PackedImages, classes: Sequence[int], embeddings: Embedding
    ) -> None:
        """The first `len(classes)` images are labelled, and the rest are not."""
        super().__init__()
        self._images, self._embeddings = images, embeddings
        vectors, maps = embeddings
        widths = vectors.shape[1], maps.shape[1]
        self.distillation = DistillationLoss(network.feature_widths, widths)
        self._labelled_count = count = len(classes)
        logits = LinearProbe(vectors[:count], classes).compute_logits(vectors)
        self._targets = (LOGIT_SCALE * logits).softmax(1)
        labels = torch.tensor(classes)
        self._targets[:count].lerp_(functional.one_hot(labels).float(), LABEL_WEIGHT)
        unlabelled = self._targets[count:]
        neighbours = unlabelled.topk(min(NEIGHBOURS_PER_CLASS, len(unlabelled)), 0).indices
        self._sampling_weights = (
            labels.bincount()[labels] ** -0.5,
            neighbours.flatten().bincount(minlength=len(unlabelled)) + BASE_SAMPLING_WEIGHT,
        )

    def _draw_indices(self, batch_size: int, labelled_fraction: float) -> Tensor:
        labelled, unlabelled = (w.multinomial(batch_size, True) for w in self._sampling_weights)
        is_labelled = torch.rand(batch_size) < labelled_fraction
        return torch.where(is_labelled, labelled, unlabelled + self._labelled_count)

    def compute_loss(self, network: Network, settings: Hyperparameters, progress: float) -> Tensor:
        batch_size = settings.batch_size
        # A run ends on nearly whole images, with more of them from the task.
        strength = min(0.3 + (1 - progress) / 0.25, 1)
        indices = self._draw_indices(batch_size, 1 - (1 - LABELLED_FRACTION) * strength**0.5)
        crops = draw_crops(torch.full((batch_size,), 0.8 * strength))
        inputs = compute_inputs(self._images.read_planes(indices), crops)
        inputs = degrade_inputs(inputs, strength, settings.greyscale_fraction)
        mask = torch.zeros(CUTMIX_GRID_SIDE, CUTMIX_GRID_SIDE)
        if torch.rand(()) < CUTMIX_PROBABILITY * strength:
            apply_cutmix([inputs.numpy()], mask.numpy(), np.random.default_rng(indices.numpy()))
        centres = 2 * crops.origins + crops.sizes - 1
        transforms = torch.cat([crops.sizes.diag_embed(), centres[:, :, None]], 2)
        batch = Batch([], [each[indices] for each in self._embeddings], indices, transforms, mask)
        features = network.extract_features(inputs)
        logits = network.head(features[-1])
        label_loss = functional.cross_entropy(logits, batch.mix_targets(self._targets[indices]))
        distance = self.distillation(transform_embeddings(batch), features, logits)
        weight = float(np.interp(progress, (0, 1), DISTILLATION_WEIGHTS))
        return torch.stack([label_loss + weight * distance, label_loss])
