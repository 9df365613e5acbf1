"""The hyperparameters of a run, and what the training loop needs from a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor, nn

from quant.nn.networks import Network


@dataclass(frozen=True)
class Hyperparameters:
    view_count: int
    batch_size: int = 256
    learning_rate: float = 0.006  # of the latent binary weights
    use_muon: bool = False
    max_set_bits: float = 0.4  # a larger fraction is penalised, as it costs a device cycles
    greyscale_fraction: float = 0.2  # of the views


class Objective(nn.Module, ABC):
    """Draws batches and scores them. Its own layers are trained, but not exported."""

    @abstractmethod
    def compute_loss(self, network: Network, settings: Hyperparameters, progress: float) -> Tensor:
        """Return the loss on a random batch, and then its classification term, as a vector."""
