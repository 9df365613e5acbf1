"""The training loop of the bundled models, which resumes from its checkpoint."""

import io
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from edge_jpeg.common.files import write_atomically
from quant.nn.layers import ConvBlock
from quant.nn.networks import Network
from quant.training.schedule import get_learning_rate_factor
from quant.training.trainer import LATENT_WEIGHT_DECAY, OTHER_WEIGHT_DECAY
from studies.bundled.objective import Hyperparameters, Objective
from studies.bundled.optimiser import Muon

REPORT_COUNT = 10
CHECKPOINT_SECONDS = 60
OTHER_LEARNING_RATE = 0.004


def train_network(
    network: Network,
    objective: Objective,
    settings: Hyperparameters,
    checkpoint_path: Path,
    measure_accuracy: Callable[[], float],
) -> None:
    modules = torch.nn.ModuleList([network, objective]).to(memory_format=torch.channels_last)
    blocks = [module for module in network.modules() if isinstance(module, ConvBlock)]
    latents = [block.conv.weight for block in blocks if block.bits == 1]
    others = [p for p in modules.parameters() if all(p is not latent for latent in latents)]
    optimisers = {
        "latents": Muon(latents, LATENT_WEIGHT_DECAY)
        if settings.use_muon
        else _create_adam(latents, LATENT_WEIGHT_DECAY),
        "others": _create_adam(others, OTHER_WEIGHT_DECAY),
    }
    stateful: dict[str, Any] = {"modules": modules, **optimisers}
    first_step, step_count = 0, settings.view_count // settings.batch_size
    if checkpoint_path.exists():
        state = torch.load(checkpoint_path)
        for name, part in stateful.items():
            part.load_state_dict(state[name])
        first_step = round(state["progress"] * step_count)
    losses, saved_time = [], time.monotonic()
    for step in range(first_step, step_count):
        torch.manual_seed(step)
        progress, rates = step / step_count, (settings.learning_rate, OTHER_LEARNING_RATE)
        loss, label_loss = objective.compute_loss(network, settings, progress)
        set_bits = network.pop_set_bit_fraction()
        modules.zero_grad()
        (loss + (set_bits - settings.max_set_bits).relu()).backward()
        for optimiser, rate in zip(optimisers.values(), rates, strict=True):
            optimiser.param_groups[0]["lr"] = rate * get_learning_rate_factor(progress)
            optimiser.step()
        for block in blocks:
            block.clamp_slopes()
        losses.append(torch.stack([loss, label_loss, set_bits]).detach().tolist())
        is_reporting = (step + 1) * REPORT_COUNT % step_count < REPORT_COUNT
        if is_reporting or time.monotonic() > saved_time + CHECKPOINT_SECONDS:
            state = {name: part.state_dict() for name, part in stateful.items()}
            torch.save(state | {"progress": (step + 1) / step_count}, buffer := io.BytesIO())
            write_atomically(checkpoint_path, buffer.getvalue())
            saved_time = time.monotonic()
        if is_reporting:
            means, losses = torch.tensor(losses).mean(0).tolist(), []
            print(
                f"{(step + 1) * settings.batch_size:,} views: loss {means[0]:.3f}, label loss "
                f"{means[1]:.4f}, set bits {means[2]:.0%}, validation {measure_accuracy():.1%}",
                flush=True,
            )


def _create_adam(parameters: Sequence[torch.Tensor], weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)
