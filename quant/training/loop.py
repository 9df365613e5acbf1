"""One training run: its schedule, and the batches and targets that its networks share."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_jpeg.common.console import logger, track_progress
from quant.data.batches import (
    Batch,
    BatchBuilder,
    BatchSpec,
    get_batch_shape,
    iter_batch_specs,
    to_network_input,
)
from quant.data.loading import ImageSet
from quant.device import select_device
from quant.distillation.teacher import create_teacher
from quant.recipe import InputPipeline, Recipe, TrainingBudget
from quant.training.schedule import get_augmentation_strength
from quant.training.trainer import Trainer

# From here on, torch.compile saves more than the minute that it takes.
COMPILED_STEPS = 10_000
COMPILED_SECONDS = 1200
# From here on, a run from random weights starts with real weights.
LONG_RUN_STEPS = 2000
LONG_RUN_SECONDS = 240
NORM_STATISTICS_VIEW_COUNT = 128


class TrainingRun:
    """Trains several networks on shared views and targets, each exactly as it would train alone."""

    def __init__(
        self,
        recipes: Sequence[Recipe],
        budget: TrainingBudget,
        labels: tuple[str, ...],
        images: ImageSet,
        start_time: float,
    ) -> None:
        """`start_time` is the monotonic time from which `budget.seconds` counts."""
        self.budget, self.images, self.device = budget, images, select_device()
        self._seed, self._class_count = recipes[0].seed, len(labels)
        self._pipelines = list(dict.fromkeys(recipe.pipeline for recipe in recipes))
        self._teacher = create_teacher(recipes, images, labels)
        self._builder = BatchBuilder(
            images, self._pipelines, recipes[0].mirror, self._teacher.stores
        )
        self._classes = torch.tensor(images.classes, device=self.device)
        self._steps_per_epoch, _ = get_batch_shape(images, budget)
        is_long_run = self._is_longer_than(LONG_RUN_STEPS, LONG_RUN_SECONDS)
        self.trainers = [Trainer(recipe, labels, self._teacher, is_long_run) for recipe in recipes]
        for trainer in self.trainers:
            if start := trainer.recipe.start:
                trainer.load_starting_model(start, self._plain_inputs[trainer.recipe.pipeline])
        has_compiler = shutil.which("g++") or shutil.which("clang++")
        should_compile = self._is_longer_than(COMPILED_STEPS, COMPILED_SECONDS)
        if should_compile and has_compiler and self.device.type == "cpu":
            for trainer in self.trainers:
                if not trainer.uses_fused_kernels:
                    logger.info("Compiling the network, which takes about a minute.")
                    trainer.compile_network()
        self.epoch_count = 0  # of completed epochs
        self.step_index = 0  # in the current epoch
        self._start_time = start_time
        self._setup_seconds: float | None = None  # elapsed at the end of the first step

    def _is_longer_than(self, step_count: int, seconds: float) -> bool:
        if self.budget.epochs:
            return self.budget.epochs * self._steps_per_epoch >= step_count
        return self.budget.seconds >= seconds

    @cached_property
    def _plain_inputs(self) -> dict[InputPipeline, Tensor]:
        """One batch of evenly spaced images, without augmentation."""
        indices = np.linspace(0, len(self.images.classes) - 1, NORM_STATISTICS_VIEW_COUNT)
        batch = self._builder[BatchSpec(indices.astype(np.intp), 0, (self._seed,))]
        return self._get_inputs(batch.to(self.device))

    @cached_property
    def batches(self) -> Iterator[Batch]:
        """The batches from the current step on."""
        specs = iter_batch_specs(
            self.images, self.budget, self._seed, self.epoch_count, self._get_strength
        )
        return self._builder.iter_batches(islice(specs, self.step_index, None), self.device)

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._start_time

    @property
    def progress(self) -> float:
        """The completed fraction of the budget, from 0 to 1."""
        return self._compute_progress(self.epoch_count + self.step_index / self._steps_per_epoch)

    def _compute_progress(self, epochs: float) -> float:
        progress = epochs / self.budget.epochs if self.budget.epochs else 0.0
        if self.budget.seconds and self._setup_seconds is not None:
            # Loading and compiling count against the budget, but take at most half of it.
            available = max(self.budget.seconds - self._setup_seconds, self.budget.seconds / 2)
            progress = max(progress, (self.elapsed_seconds - self._setup_seconds) / available)
        return min(progress, 1)

    def _get_strength(self, epoch: int) -> float:
        progress = self._compute_progress(epoch)
        return get_augmentation_strength(progress, epoch / progress if progress else 0)

    def get_state(self) -> dict[str, Any]:
        return {
            "epochs": self.epoch_count,
            "step": self.step_index,
            "seconds": self.elapsed_seconds,
            "overhead": self._setup_seconds,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        self.epoch_count, self._setup_seconds = state["epochs"], state["overhead"]
        self.step_index = min(state.get("step", 0), self._steps_per_epoch - 1)
        self._start_time = time.monotonic() - state["seconds"]

    def train_epoch(self, between_steps: Callable[[], None] = lambda: None) -> list[float]:
        """Complete the current epoch, and return each network's mean loss."""
        for trainer in self.trainers:
            trainer.start_epoch(self._compute_progress(self.epoch_count))
        losses = []
        steps = range(self.step_index, self._steps_per_epoch)
        for step_index in track_progress(steps, f"Epoch {self.epoch_count + 1}"):
            self.step_index = step_index
            between_steps()
            progress = self.progress
            losses.append(self._run_step(next(self.batches).to(self.device), progress))
            self._setup_seconds = self._setup_seconds or self.elapsed_seconds
            if progress == 1:
                break
        self.epoch_count, self.step_index = self.epoch_count + 1, 0
        return torch.stack(losses).mean(0).tolist()

    def _run_step(self, batch: Batch, progress: float) -> Tensor:
        targets, inputs = self._teacher.compute_targets(batch), self._get_inputs(batch)
        soft_labels = batch.mix_targets(self._get_soft_labels(batch.image_indices))
        losses = [
            trainer.run_step(inputs[trainer.recipe.pipeline], soft_labels, targets, progress)
            for trainer in self.trainers
        ]
        return torch.stack(losses)

    def _get_soft_labels(self, indices: Tensor) -> Tensor:
        if self.images.soft_labels is None:
            return functional.one_hot(self._classes[indices], self._class_count).float()
        return torch.from_numpy(self.images.soft_labels[indices.cpu().numpy()]).to(self.device)

    def _get_inputs(self, batch: Batch) -> dict[InputPipeline, Tensor]:
        pairs = zip(self._pipelines, batch.arrays, strict=True)
        return {pipeline: to_network_input(pipeline.input, array) for pipeline, array in pairs}
