"""Initialises a network from a model file by inverting the folding."""

from typing import Any

import torch
from torch import Tensor

from edge_jpeg.limits import SLOPE_SHIFT
from edge_jpeg.modelfile.spec import Convolution, ModelSpec
from quant.nn.functional import LEVELS_PER_UNIT
from quant.nn.layers import BlockStem, ConvBlock
from quant.nn.networks import Network

LATENT_MAGNITUDE = 0.1  # typical of latent weights after training


def find_transferable_layers(
    network: Network, spec: ModelSpec
) -> list[tuple[ConvBlock, Convolution, slice]]:
    """Return each block that matches a layer of `spec`, with that layer and its channel range."""
    matches: list[tuple[ConvBlock, Convolution, slice]] = []
    for module, layer in zip(network.units, spec.layers, strict=False):
        group_size = layer.outputs // layer.groups
        units: Any = module.units if isinstance(module, BlockStem) else [module]
        for unit, channels in zip(
            units, (slice(group_size), slice(-group_size, None)), strict=False
        ):
            shape = group_size, layer.weights.shape[3], layer.size, layer.size
            if isinstance(unit, ConvBlock) and (unit.bits, unit.conv.weight.shape) == (
                layer.bits,
                shape,
            ):
                matches.append((unit, layer, channels))
    return matches if spec.input.kind is network.input_spec.kind else []


@torch.no_grad()
def load_folded_weights(network: Network, spec: ModelSpec, inputs: Tensor) -> None:
    """Load all matching layers, but not the head. `inputs` provide the batch norm statistics."""
    hooks = []
    for unit, layer, channels in find_transferable_layers(network, spec):
        weights = torch.tensor(layer.weights[channels]).permute(0, 3, 1, 2).float()
        unit.conv.weight.copy_(LATENT_MAGNITUDE * weights / weights.abs().mean())
        unit.slope.copy_(torch.tensor(layer.slopes[channels]) / 2**SLOPE_SHIFT)
        if unit.threshold is not None:
            unit.threshold.copy_((torch.tensor(layer.thresholds) - 0.5) / LEVELS_PER_UNIT)
        sum_step = unit.conv.quant_weight().scale.flatten().cpu() * unit.input_step
        gain = (
            torch.tensor(layer.multipliers[channels])
            / 2 ** (layer.shift + layer.sum_shift)
            / sum_step
        )
        offset = torch.tensor(layer.biases[channels]) / 2**layer.shift - 0.5
        hook = _create_norm_hook(gain / LEVELS_PER_UNIT, offset / LEVELS_PER_UNIT)
        hooks.append(unit.register_forward_pre_hook(hook))
    network.extract_features(inputs)
    for handle in hooks:
        handle.remove()


def _create_norm_hook(gain: Tensor, offset: Tensor) -> Any:
    def set_norm_parameters(block: ConvBlock, arguments: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(block.compute_sums(*arguments), (0, 2, 3), correction=0)
        norm = block.norm
        norm.weight.copy_(gain.to(mean) * (variance + norm.eps).sqrt())
        norm.bias.copy_(offset.to(mean) + gain.to(mean) * mean)
        norm.running_mean, norm.running_var = mean, variance

    return set_norm_parameters
