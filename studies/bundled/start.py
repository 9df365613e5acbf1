"""Initialises a network from a model file, and grows a `tiny` model into a `base` network."""

from typing import Any

import torch
from torch import Tensor

from edge_jpeg.modelfile.spec import Head, ModelSpec
from edge_jpeg.options import Size
from quant.nn.functional import LEVELS_PER_UNIT
from quant.nn.heads import IntegerHead
from quant.nn.networks import TRUNKS, Network
from quant.nn.transfer import load_folded_weights
from quant.recipe import Recipe

# For each unit of `base`, the unit of `tiny` with its stride or resolution, and half its width.
SOURCE_UNITS = (0, None, 1, 2, None, 3, 4, 5, 6)
NEW_UNIT_GAIN = 0.03
THRESHOLD_SPREAD = 0.1  # between a channel's two copies, which then resolve three levels


@torch.no_grad()
def load_start(network: Network, spec: ModelSpec, labels: tuple[str, ...], inputs: Tensor) -> None:
    """`inputs` provide the batch norm statistics. The head is loaded if `labels` match."""
    if len(spec.layers) == len(TRUNKS[Size.TINY]) + 1 < len(network.units):
        tiny = Network(Recipe(spec.input, Size.TINY), len(labels))
        load_folded_weights(tiny, spec, inputs)
        for unit, index in zip(network.units, SOURCE_UNITS, strict=True):
            _copy_unit(unit, None if index is None else tiny.units[index])
        source = tiny
    else:
        load_folded_weights(network, spec, inputs)
        source = network
    for unit in network.units[1:]:
        # Equal magnitudes would make all the weights resist their first flip equally.
        weights = unit.get_parameter("conv.weight")
        weights.mul_(2 * torch.rand_like(weights))
    if spec.labels == labels and isinstance(spec.head, Head):
        assert isinstance(source.head, IntegerHead)
        scale = spec.score_scale * LEVELS_PER_UNIT * source.head.position_count
        network.head.linear.weight.copy_(torch.tensor(spec.head.weights) * scale)
        network.head.linear.bias.copy_(torch.tensor(spec.head.biases) * spec.score_scale)


def _copy_unit(unit: Any, source: Any) -> None:
    """Repeat the channels of `source` (Chen et al., Net2Net, 2016), or start near the identity."""
    if source is None:
        unit.norm.weight.fill_(NEW_UNIT_GAIN)
        unit.slope.fill_(1)
        unit.conv.weight.normal_(std=0.1)
        return
    for name, parameter in unit.named_parameters():
        values = source.get_parameter(name)
        repeats = [a // b for a, b in zip(parameter.shape, values.shape, strict=True)]
        parameter.copy_(values.repeat(repeats))
    if unit.threshold is not None and unit.conv.in_channels > source.conv.in_channels:
        unit.threshold.view(2, -1).add_(torch.tensor([[-THRESHOLD_SPREAD], [THRESHOLD_SPREAD]]))
