"""Muon (Jordan et al., 2024) for latent binary weights.

torch.optim.Muon iterates in bfloat16, which most CPUs emulate slowly.
"""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
UPDATE_RMS = 0.2  # that of a typical Adam update, so that one learning rate suits both
DAMPING = 0.01  # of the mean eigenvalue; it limits the gain of directions that hold only noise
WHITENING_INTERVAL = 4  # steps between eigendecompositions


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            gradient = weight.grad.movedim(1, 3).flatten(1)
            if not state:
                state.update(momentum=torch.zeros_like(gradient), step=0)
            direction = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            if state["step"] % WHITENING_INTERVAL == 0:
                state["whitening"] = _compute_whitening(direction)
            state["step"] += 1
            update = state["whitening"] @ direction
            gain = UPDATE_RMS * math.sqrt(update.numel()) / float(update.norm() + 1e-30)
            rows = weight.movedim(1, 3).mul_(1 - group["lr"] * group["weight_decay"])
            rows.sub_(update.view(rows.shape), alpha=group["lr"] * gain)


def _compute_whitening(matrix: Tensor) -> Tensor:
    """Return the left factor that makes the rows of `matrix` nearly orthonormal, up to scale."""
    normalised = matrix / (matrix.norm() + 1e-30)
    values, vectors = torch.linalg.eigh(normalised @ normalised.T)
    whitening: Tensor = (vectors * (values + DAMPING / len(values)).rsqrt()) @ vectors.T
    return whitening
