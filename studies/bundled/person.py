"""The person task. COCO's boxes label each crop, and each cell of the feature maps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from quant.nn.networks import Network
from studies.bundled.images import PackedImages
from studies.bundled.objective import Hyperparameters, Objective
from studies.bundled.views import Crops, compute_inputs, degrade_inputs, draw_crops

CLASS_COUNT = 80  # of COCO; class 0 is `person`
MIN_PERSON_AREA = 0.005  # of the image, as in Visual Wake Words
CROP_STRENGTH = 0.7
PERSON_MAP_WEIGHT = 1.0
OTHER_MAP_WEIGHT = 0.5  # for each other class; it decays to 0


def read_boxes(path: Path) -> Tensor:
    """Read rows of class, centre and size, in image fractions. No file means no objects."""
    words = path.read_text().split() if path.exists() else []
    return torch.from_numpy(np.array(words, np.float32)).view(-1, 5)


def compute_box_targets(
    boxes: Sequence[Tensor], crops: Crops, sides: Sequence[int]
) -> tuple[Tensor, list[Tensor]]:
    """Return whether each view shows a person, and a (view, row, column, class) map per side.

    A map holds the overlap of a cell and a box, as a fraction of the smaller of the two.
    """
    views = torch.repeat_interleave(torch.tensor([len(rows) for rows in boxes]))
    classes, centres, sizes = torch.cat(list(boxes)).split([1, 2, 2], 1)
    centres = (centres - crops.origins[views]) / crops.sizes[views]
    radii = sizes / crops.sizes[views].abs() / 2
    starts, ends = (centres - radii).clamp(0, 1), (centres + radii).clamp(0, 1)
    areas, classes = (ends - starts).prod(1), classes.flatten().long()
    has_person = torch.zeros(len(boxes), dtype=torch.long)
    has_person[views[(classes == 0) & (areas > MIN_PERSON_AREA)]] = 1
    maps = []
    for side in sides:
        edges = torch.linspace(0, 1, side + 1).clamp(starts[..., None], ends[..., None])
        widths, heights = edges.diff().unbind(1)
        # A box under the person threshold gives a proportionally smaller target.
        overlaps = heights[:, :, None] * widths[:, None]
        overlaps = (overlaps / areas.clamp(2 * MIN_PERSON_AREA, side**-2)[:, None, None]).flatten(1)
        indices = (views * CLASS_COUNT + classes)[:, None].expand_as(overlaps)
        cells = torch.zeros(len(boxes) * CLASS_COUNT, side**2)
        cells.scatter_reduce_(0, indices, overlaps, "amax")
        maps.append(cells.view(-1, CLASS_COUNT, side, side).permute(0, 2, 3, 1))
    return has_person, maps


class PersonObjective(Objective):
    def __init__(self, network: Network, images: PackedImages, boxes: Sequence[Tensor]) -> None:
        super().__init__()
        self._images, self._boxes = images, boxes
        self.detectors = nn.ModuleList(nn.Linear(n, CLASS_COUNT) for n in network.feature_widths)
        for detector in self.detectors:
            nn.init.constant_(detector.get_parameter("bias"), -5)  # most cells are empty
            detector.get_parameter("bias").data[0] = -1.5

    def compute_loss(self, network: Network, settings: Hyperparameters, progress: float) -> Tensor:
        batch_size = settings.batch_size
        indices = torch.randint(len(self._boxes), (batch_size,))
        strength = min(0.3 + (1 - progress) / 0.3, 1)  # a run ends on nearly whole images
        crops = draw_crops(torch.full((batch_size,), CROP_STRENGTH * strength))
        inputs = compute_inputs(self._images.read_planes(indices), crops)
        inputs = degrade_inputs(inputs, strength, settings.greyscale_fraction)
        features = network.extract_features(inputs)
        boxes = [self._boxes[index] for index in indices.tolist()]
        classes, maps = compute_box_targets(boxes, crops, [each.shape[2] for each in features])
        loss = label_loss = functional.cross_entropy(network.head(features[-1]), classes)
        weights = torch.full((CLASS_COUNT,), OTHER_MAP_WEIGHT * (1 - progress))
        weights[0] = PERSON_MAP_WEIGHT
        for detector, feature, expected in zip(self.detectors, features, maps, strict=True):
            logits = detector(feature.movedim(1, 3))
            loss = loss + CLASS_COUNT * functional.binary_cross_entropy_with_logits(
                logits, expected.contiguous(), weights
            )
        return torch.stack([loss, label_loss])
