"""One network in training, with its optimiser and its best epoch."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_jpeg.errors import ModelError
from edge_jpeg.evaluation.dataset import merge_digests
from edge_jpeg.inference.model import load
from edge_jpeg.options import Precision
from quant.data.loading import ImageSet
from quant.device import create_autocast, select_device
from quant.distillation.loss import DistillationLoss, TeacherTargets
from quant.distillation.teacher import Teacher
from quant.nn.layers import ConvBlock
from quant.nn.networks import Network
from quant.nn.transfer import find_transferable_layers, load_folded_weights
from quant.recipe import Recipe
from quant.training.calibration import compute_scores
from quant.training.schedule import get_learning_rate_factor

LEARNING_RATE = 0.01
FINE_TUNING_LEARNING_RATE = 0.004
LATENT_WEIGHT_DECAY = 0.1  # without it, latent weights grow until they stop changing sign
OTHER_WEIGHT_DECAY = 0.01
LABEL_SMOOTHING = 0.1
# The loss weight of the fraction of set activation bits, to which a device's time is proportional.
SET_BIT_PENALTY = 0.3
# The penalty stops here. Without a floor, a long run drives nearly all activations to one sign.
SET_BIT_FLOOR = 0.15
# The part of a long binary run with binary activations and real weights (Martinez et al., 2020).
REAL_WEIGHTS_FRACTION = 0.45


@dataclass(frozen=True)
class BestEpoch:
    """The epoch with the highest validation accuracy. Checkpoints store the field names."""

    accuracy: float
    epoch: int
    weights: dict[str, Tensor]


class Trainer:
    def __init__(
        self, recipe: Recipe, labels: tuple[str, ...], teacher: Teacher, is_long_run: bool
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, self.labels, self._device = recipe, labels, select_device()
        # These kernels are faster than both bfloat16 and torch.compile, and exclude them.
        self.uses_fused_kernels = (
            self._device.type == "cpu" and recipe.precision is Precision.BINARY
        )
        self.network = Network(recipe, len(labels))
        self._distillation = DistillationLoss(self.network.feature_widths, teacher.feature_widths)
        self._modules = nn.ModuleDict({"network": self.network, "teacher": self._distillation})
        self._modules.to(self._device).to(memory_format=torch.channels_last)
        # The training images of the teacher and the starting model count as seen by this model.
        self.inherited_digests: list[Mapping[str, bytes]] = [teacher.seen]
        self._blocks = [m for m in self.network.modules() if isinstance(m, ConvBlock)]
        self._binary_quantisers = [b.conv.weight_quant for b in self._blocks if b.bits == 1]
        self._is_long_run, self._is_fine_tuning = is_long_run, False
        self.has_real_weights = False
        self._optimiser = _create_optimiser(self._modules, self._blocks)
        self._extract_features: Callable[[Tensor], tuple[Tensor, Tensor]]
        self._extract_features = self.network.extract_features
        self.best: BestEpoch | None = None

    def compile_network(self) -> None:
        self._extract_features = torch.compile(  # type: ignore[call-overload]
            self.network.extract_features, dynamic=False, isolate_recompiles=True
        )

    def load_starting_model(self, name: str, inputs: Tensor) -> None:
        spec = load(name).spec
        if not find_transferable_layers(self.network, spec):
            recipe = self.recipe
            raise ModelError(
                f"{name}: no layer matches input={recipe.input.kind}, size={recipe.size} "
                f"and precision={recipe.precision}"
            )
        load_folded_weights(self.network, spec, inputs)
        self.inherited_digests.append(spec.seen)
        self._is_fine_tuning = True

    def continue_from(self, other: Trainer) -> None:
        """Fine-tune from the best epoch of another trainer of the same network."""
        assert other.best is not None
        self.network.load_state_dict(other.best.weights)
        self.inherited_digests += other.inherited_digests
        self._is_fine_tuning = True

    def get_state(self) -> dict[str, Any]:
        return {
            "weights": self._modules.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "best": vars(self.best) if self.best else {},
            "seen": {s: self.get_inherited_digests(s).hex() for s in ("train", "val")},
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self._modules.load_state_dict(state["weights"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.best = BestEpoch(**state["best"]) if "weights" in state["best"] else None
        if "seen" in state:
            self.inherited_digests = [{s: bytes.fromhex(h) for s, h in state["seen"].items()}]

    def get_inherited_digests(self, split: str) -> bytes:
        return merge_digests(*(digests.get(split, b"") for digests in self.inherited_digests))

    def start_epoch(self, progress: float) -> None:
        has_two_stages = self._is_long_run and not self._is_fine_tuning
        self.has_real_weights = (
            has_two_stages and bool(self._binary_quantisers) and progress < REAL_WEIGHTS_FRACTION
        )
        for quantiser in self._binary_quantisers:
            quantiser.disable_quant = self.has_real_weights

    def run_step(
        self, inputs: Tensor, soft_labels: Tensor, targets: TeacherTargets, progress: float
    ) -> Tensor:
        """Run one optimiser step and return its loss."""
        peak_rate = FINE_TUNING_LEARNING_RATE if self._is_fine_tuning else LEARNING_RATE
        for group in self._optimiser.param_groups:
            group["lr"] = peak_rate * get_learning_rate_factor(progress)
        with create_autocast(self._device, enabled=not self.uses_fused_kernels):
            features = self._extract_features(inputs)
        logits = self.network.head(features[-1].float())
        loss = functional.cross_entropy(logits, soft_labels, label_smoothing=LABEL_SMOOTHING)
        with create_autocast(self._device, enabled=not self.uses_fused_kernels):
            loss = loss + self._distillation(targets, features, logits)
        set_bit_fraction = self.network.pop_set_bit_fraction()
        if self.recipe.method is None:  # the paper's methods keep the paper's loss
            loss = loss + SET_BIT_PENALTY * set_bit_fraction.clamp(min=SET_BIT_FLOOR)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        for block in self._blocks:
            block.clamp_slopes()
        detached_loss: Tensor = loss.detach()
        return detached_loss

    def measure_accuracy(self, validation: ImageSet) -> float:
        spec = self.network.fold(self.labels)
        scores = compute_scores(spec, validation.inputs[self.recipe.pipeline])
        return float(np.mean(scores.argmax(1) == validation.classes))

    def update_best_epoch(self, accuracy: float, epoch: int) -> None:
        if self.best is None or accuracy >= self.best.accuracy:
            self.best = BestEpoch(accuracy, epoch, copy.deepcopy(self.network.state_dict()))

    def revalidate_best_epoch(self, validation: ImageSet) -> None:
        """Measure the best epoch's accuracy again, after the validation split has changed."""
        if self.best is not None:
            current_weights = copy.deepcopy(self.network.state_dict())
            self.network.load_state_dict(self.best.weights)
            self.best = replace(self.best, accuracy=self.measure_accuracy(validation))
            self.network.load_state_dict(current_weights)

    def load_best_epoch(self) -> BestEpoch:
        """Load the best weights into the network, on the CPU and in evaluation mode."""
        assert self.best is not None
        self.network.load_state_dict(self.best.weights)
        self.network.cpu().eval()
        return self.best


def _create_optimiser(module: nn.Module, blocks: list[ConvBlock]) -> torch.optim.Optimizer:
    latent_weights = [block.conv.weight for block in blocks]
    others = [p for p in module.parameters() if not any(p is weight for weight in latent_weights)]
    groups = [
        {"params": latent_weights, "weight_decay": LATENT_WEIGHT_DECAY},
        {"params": others, "weight_decay": OTHER_WEIGHT_DECAY},
    ]
    return torch.optim.AdamW(groups, LEARNING_RATE, betas=(0.9, 0.99), fused=True)
