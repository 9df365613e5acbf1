"""Each bundled model keeps the accuracy that docs/models.md gives."""

import pytest

import edge_jpeg
from edge_jpeg.options import BUNDLED_MODELS

# About a point under each measured figure. The person images are a sample of the test split.
ACCURACY_FLOORS = {
    "caltech101": ("caltech101", "test", 0.752),
    "caltech101-tiny": ("caltech101", "test", 0.725),
    "caltech101-bits": ("caltech101", "test", 0.645),
    "person": ("person", "all", 0.81),
    "person-tiny": ("person", "all", 0.8),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BUNDLED_MODELS)
def test_accuracy_is_above_floor_and_calibrated(name, data):
    directory, split, floor = ACCURACY_FLOORS[name]
    evaluation = edge_jpeg.evaluate(edge_jpeg.load(name), data / directory, split)
    assert evaluation.counts.failed == evaluation.counts.unknown == 0
    assert evaluation.metrics.accuracy >= floor
    assert evaluation.metrics.calibration_error < 0.05
