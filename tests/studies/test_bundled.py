"""The recipes of the bundled models."""

import io
import sys

import numpy as np
import pytest
import torch
from PIL import Image

import edge_jpeg
from edge_jpeg.evaluation.dataset import Sample
from edge_jpeg.modelfile.spec import InputSpec
from edge_jpeg.options import Size, Split
from quant.nn.networks import Network
from quant.recipe import Recipe
from studies.bundled import start
from studies.bundled.caltech101 import DistillationObjective, select_unlabelled
from studies.bundled.images import PackedImages
from studies.bundled.loop import train_network
from studies.bundled.objective import Hyperparameters
from studies.bundled.person import PersonObjective, compute_box_targets
from studies.bundled.views import PLANES_BYTES, Crops, compute_inputs, decode_planes, draw_crops
from tests.support.images import draw_image, encode_image
from tests.support.tools import run_command

WHOLE = Crops(torch.zeros(1, 2), torch.ones(1, 2))
MIRRORED_TOP_RIGHT = Crops(torch.tensor([[1.0, 0.0]]), torch.tensor([[-0.75, 0.75]]))


@pytest.mark.parametrize("crops", [WHOLE, MIRRORED_TOP_RIGHT])
def test_view_matches_engine_input_of_cropped_jpeg(tiny, crops):
    jpeg = encode_image(draw_image(0).resize((512, 512)), quality=95)
    image = Image.open(io.BytesIO(jpeg))
    if crops is MIRRORED_TOP_RIGHT:
        image = image.crop((128, 0, 512, 384)).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    expected = tiny.inputs(encode_image(image, quality=95))["input"].astype(float)
    actual = compute_inputs(torch.tensor(decode_planes(jpeg))[None], crops).clamp(-127, 127)
    assert np.linalg.norm(actual.numpy() - expected) < 0.15 * np.linalg.norm(expected)


def test_crops_stay_inside_image():
    torch.manual_seed(0)
    origins, sizes = draw_crops(torch.ones(1000))
    corners = torch.stack([origins, origins + sizes])
    assert -1e-6 < corners.min() < corners.max() < 1 + 1e-6
    assert 400 < (sizes[:, 0] < 0).sum() < 600


def test_box_targets_follow_crop():
    person, dog = [0, 0.1, 0.1, 0.2, 0.2], [16, 0.9, 0.1, 0.2, 0.2]
    speck = [0, 0.5, 0.5, 0.04, 0.04]
    boxes = [torch.tensor([person, dog]), torch.tensor([person, dog]), torch.tensor([speck])]
    crops = Crops(*map(torch.cat, zip(WHOLE, MIRRORED_TOP_RIGHT, WHOLE, strict=True)))
    classes, (maps,) = compute_box_targets(boxes, crops, [2])
    assert classes.tolist() == [1, 0, 0]
    assert (maps > 0.5).nonzero().tolist() == [[0, 0, 0, 0], [0, 0, 1, 16], [1, 0, 0, 16]]


def test_grown_network_keeps_features_of_tiny_model(tiny, monkeypatch):
    monkeypatch.setattr(start, "NEW_UNIT_GAIN", 0)
    monkeypatch.setattr(start, "THRESHOLD_SPREAD", 0)
    images = [encode_image(draw_image(seed)) for seed in range(8)]
    inputs = torch.tensor(np.concatenate([tiny.inputs(jpeg)["input"] for jpeg in images]))
    small, large = (Network(Recipe(InputSpec(), size), 2) for size in (Size.TINY, Size.BASE))
    for network in (small, large):
        start.load_start(network, tiny.spec, ("a", "b"), inputs)
    x = inputs.permute(0, 3, 1, 2) / 32
    expected, actual = small.units[:-1](x).repeat(1, 2, 1, 1), large.units[:-1](x)
    assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("use_muon", [False, True])
def test_resumed_run_equals_uninterrupted_run(tmp_path, use_muon):
    planes = np.random.default_rng(0).integers(256, size=(8, PLANES_BYTES), dtype=np.uint8)
    boxes = [torch.tensor([[index % 2, 0.5, 0.5, 0.4, 0.4]]) for index in range(len(planes))]

    def train_weights(name, measure_accuracy):
        torch.manual_seed(0)
        network = Network(Recipe(InputSpec(), Size.TINY, depth=3), 2)
        objective = PersonObjective(network, PackedImages(planes), boxes)
        settings = Hyperparameters(view_count=24, batch_size=4, use_muon=use_muon)
        train_network(network, objective, settings, tmp_path / name, measure_accuracy)
        return network.state_dict()

    with pytest.raises(StopIteration):
        train_weights("resumed.pt", iter([0, 0]).__next__)
    actual, expected = train_weights("resumed.pt", float), train_weights("whole.pt", float)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_unlabelled_copy_of_held_out_image_is_excluded(tmp_path):
    (tmp_path / "unlabelled").mkdir()
    for name, seed, quality in (("test", 0, 90), ("unlabelled/a", 0, 60), ("unlabelled/b", 1, 60)):
        (tmp_path / f"{name}.jpg").write_bytes(encode_image(draw_image(seed), quality=quality))
    samples = [Sample(tmp_path / "test.jpg", "label", Split.TEST)]
    assert select_unlabelled(tmp_path / "unlabelled", samples) == [tmp_path / "unlabelled/b.jpg"]


def test_unlabelled_images_are_learned_from_teacher(tmp_path):
    """Only the embeddings tie the unlabelled images, which have other colours, to the classes."""
    colours = "red", "blue", "yellow", "green"
    jpegs = [encode_image(Image.new("RGB", (64, 64), colour)) for colour in colours]
    planes = np.stack([decode_planes(jpeg) for jpeg in jpegs])
    torch.manual_seed(0)
    embeddings = torch.eye(2)[[0, 1, 1, 0]], torch.randn(4, 3, 8, 8)
    network = Network(Recipe(InputSpec(), Size.TINY, depth=3), 2)
    objective = DistillationObjective(network, PackedImages(planes), [0, 1], embeddings)
    settings = Hyperparameters(view_count=2400, batch_size=16, greyscale_fraction=0)
    train_network(network, objective, settings, tmp_path / "checkpoint.pt", float)
    inputs = compute_inputs(torch.tensor(planes), draw_crops(torch.zeros(4))).round()
    assert network.eval()(inputs).argmax(1).tolist() == [0, 1, 1, 0]


@pytest.mark.slow
def test_command_learns_person_label_from_boxes(images, tmp_path):
    (images / "blue").rename(images / "no_person")
    (images / "red").rename(images / "person")
    for index, path in enumerate(list(images.glob("*/*"))):
        path.rename(path.with_stem(f"image{index}"))
    for path in images.glob("person/*"):
        (tmp_path / f"{path.stem}.txt").write_text("0 0.5 0.5 0.8 0.8\n")
    output_path = tmp_path / "model.onnx"
    options = "--boxes", tmp_path, "--from", "caltech101-tiny", "--views", 1600, "--batch-size", 16
    run_command(sys.executable, "-m", "studies.bundled", images, output_path, *map(str, options))
    assert edge_jpeg.evaluate(edge_jpeg.load(output_path), images, "all").metrics.accuracy > 0.9
