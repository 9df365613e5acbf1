"""Trains one bundled model. Repeating an interrupted command resumes it.

Usage: python -m studies.bundled DATA OUT.onnx --views N (--boxes DIR | --unlabelled DIR)
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from typer import Option

import edge_jpeg
from edge_jpeg import modelfile
from edge_jpeg.common.files import write_atomically
from edge_jpeg.evaluation.dataset import merge_digests, read_dataset, select_split
from edge_jpeg.inference.preprocessing import InputReader
from edge_jpeg.modelfile.spec import InputSpec
from edge_jpeg.options import Size, Split
from quant.distillation.pseudo_labels import DEFAULT_TEACHER
from quant.nn.networks import Network
from quant.recipe import Recipe
from quant.training.calibration import calibrate_scale, compute_scores
from studies.bundled.caltech101 import DistillationObjective, select_unlabelled
from studies.bundled.images import pack_images
from studies.bundled.loop import train_network
from studies.bundled.objective import Hyperparameters, Objective
from studies.bundled.person import PersonObjective, read_boxes
from studies.bundled.start import load_start
from studies.bundled.teacher import load_embeddings
from studies.bundled.views import compute_inputs, draw_crops

NORM_STATISTICS_VIEW_COUNT = 256


def train_model(
    data: Annotated[Path, typer.Argument(exists=True)],
    output_path: Annotated[Path, typer.Argument(help="Caches are written beside it.")],
    view_count: Annotated[int, Option("--views")],
    boxes: Annotated[Path | None, Option(help="COCO's boxes, as YOLO label files.")] = None,
    unlabelled: Annotated[Path | None, Option(help="Images for the teacher to label.")] = None,
    size: Size = Size.TINY,
    start: Annotated[str | None, Option("--from", help="The starting model.")] = None,
    batch_size: int = Hyperparameters.batch_size,
    learning_rate: float = Hyperparameters.learning_rate,
    use_muon: Annotated[bool, Option("--muon/--adam")] = Hyperparameters.use_muon,
    max_set_bits: float = Hyperparameters.max_set_bits,
    greyscale: float = Hyperparameters.greyscale_fraction,
) -> None:
    if (boxes is None) == (unlabelled is None):
        raise typer.BadParameter("expected exactly one of --boxes and --unlabelled")
    settings = Hyperparameters(
        view_count, batch_size, learning_rate, use_muon, max_set_bits, greyscale
    )
    samples = read_dataset(data)
    training, validation = (select_split(samples, split) for split in (Split.TRAIN, Split.VAL))
    labels = tuple(sorted({sample.label for sample in training}))
    paths = [sample.path for sample in training]
    paths += select_unlabelled(unlabelled, samples) if unlabelled else []
    images = pack_images(paths, output_path.parent)
    torch.manual_seed(0)
    network = Network(Recipe(InputSpec(), size), len(labels))
    start_spec = edge_jpeg.load(start).spec if start else None
    if start_spec:
        planes = images.read_planes(torch.randint(len(paths), (NORM_STATISTICS_VIEW_COUNT,)))
        inputs = compute_inputs(planes, draw_crops(torch.zeros(len(planes))))
        load_start(network, start_spec, labels, inputs)
    objective: Objective
    if boxes:
        objective = PersonObjective(
            network, images, [read_boxes(boxes / f"{path.stem}.txt") for path in paths]
        )
    else:
        classes = [labels.index(sample.label) for sample in training]
        embeddings = load_embeddings(paths, output_path.parent)
        objective = DistillationObjective(network, images, classes, embeddings)

    # Validation runs the engine on the original files.
    reader = InputReader(InputSpec())
    validation_inputs = [reader.read(sample.read()).array for sample in validation]
    validation_classes = [labels.index(sample.label) for sample in validation]

    def measure_accuracy() -> float:
        scores = compute_scores(network.fold(labels), validation_inputs)
        return float(np.mean(scores.argmax(1) == validation_classes))

    train_network(network, objective, settings, output_path.with_suffix(".pt"), measure_accuracy)
    spec = network.fold(labels)
    scores = compute_scores(spec, validation_inputs)
    inherited = start_spec.seen if start_spec else {}
    # Every fine-tuned model inherits these digests, so COCO's and ImageNet's 2 MB are omitted.
    digests = {
        Split.TRAIN: [] if boxes else [sample.digest for sample in training],
        Split.VAL: [sample.digest for sample in validation],
    }
    recipe = {
        "size": size,
        "precision": Recipe.precision,
        "start": start and Path(start).name,
        "teacher": DEFAULT_TEACHER if unlabelled else None,
        "validation": measure_accuracy(),
    }
    spec = replace(
        spec,
        score_scale=calibrate_scale(scores, validation_classes, spec.score_scale),
        recipe=recipe | asdict(settings),
        seen={s.value: merge_digests(*digests[s], inherited.get(s, b"")) for s in digests},
    )
    write_atomically(output_path, modelfile.to_bytes(spec))


if __name__ == "__main__":
    typer.run(train_model)
