"""Training with Brevitas, and folding to the integers that a device runs."""

import os

# Idle OpenMP threads would spin on the cores that the fused kernels need. Read when torch loads.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

from edge_jpeg.common.extras import explain_missing_extra

with explain_missing_extra():
    from quant.training.api import train, train_together
    from quant.training.pipeline import Trained

__all__ = ["Trained", "train", "train_together"]
