"""The bundled models' accuracy and device cost, and the README's plot.

Usage: python -m benchmarks.models DATA [--person DIR] [--boxes DIR]
"""

import io
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from PIL import Image

import edge_jpeg
import firmware_sim
from benchmarks.timing import Row, print_markdown
from benchmarks.workloads import (
    QVGA,
    UXGA,
    VGA,
    Workloads,
    format_size,
    resize_and_encode,
    write_frames,
)
from edge_jpeg.evaluation.corruption import reencode_jpeg
from edge_jpeg.evaluation.dataset import sample_evenly
from edge_jpeg.evaluation.evaluate import Evaluation
from edge_jpeg.options import BUNDLED_MODELS, Core, Split
from studies.bundled.person import MIN_PERSON_AREA, read_boxes

PLOT_PATH = Path("docs/accuracy-and-cost.png")
SIMULATED_FRAME_COUNT = 20
PERSON_AREA_EDGES = (MIN_PERSON_AREA, 0.02, 0.1, 0.3, 1)
# JPEGDEC and CMSIS-NN with MLPerf Tiny's person model. docs/models.md gives the method.
BASELINE_NAME, BASELINE_ACCURACY = "JPEGDEC +\nMobileNetV1", 0.813
BASELINE_CYCLES, BASELINE_RAM_KB, BASELINE_FLASH_KB = 34.6e6, 78, 304


def scale_brightness(jpeg: bytes, factor: float, mode: str = "RGB") -> bytes:
    image = Image.open(io.BytesIO(jpeg)).convert(mode).point(lambda value: value * factor)
    output = io.BytesIO()
    image.save(output, "JPEG", quality=90)
    return output.getvalue()


CONDITIONS = {
    "VGA, quality 60": partial(resize_and_encode, size=VGA, quality=60, subsampling="4:2:2"),
    "greyscale": partial(scale_brightness, factor=1, mode="L"),
    "half brightness": partial(scale_brightness, factor=0.5),
}


def benchmark_accuracy(tasks: dict[str, tuple[Path, Split]]) -> dict[str, Evaluation]:
    """`tasks` has each model's data set and split. Return the evaluations of the original files."""
    evaluations, rows, condition_rows = {}, list[Row](), list[Row]()
    for name, (directory, split) in tasks.items():
        evaluate = partial(edge_jpeg.evaluate, edge_jpeg.load(name), directory, split)
        original = evaluations[name] = evaluate()
        metrics = original.metrics
        rows.append(
            [
                f"`{name}`",
                original.counts.images,
                original.format_accuracy(),
                f"{metrics.balanced_accuracy:.1%}",
                f"{metrics.calibration_error:.3f}",
            ]
        )
        resaved = evaluate(partial(reencode_jpeg, quality=97)).outcomes.predicted_labels
        changed = np.mean(resaved != original.outcomes.predicted_labels)
        shares = [*(evaluate(each).metrics.accuracy for each in CONDITIONS.values()), changed]
        condition_rows.append([f"`{name}`", *(f"{share:.1%}" for share in shares)])
    print_markdown(
        "Accuracy", ["model", "images", "accuracy", "balanced", "calibration error"], rows
    )
    header = ["model", *CONDITIONS, "labels changed by a re-save at quality 97"]
    print_markdown("Accuracy in other conditions", header, condition_rows)
    return evaluations


def benchmark_person_size(evaluations: dict[str, Evaluation], boxes_directory: Path) -> None:
    """Group the `person` images by the largest person's box, as a fraction of the image."""
    samples = [sample for sample, _ in next(iter(evaluations.values())).results]
    boxes = (read_boxes(boxes_directory / f"{sample.path.stem}.txt").numpy() for sample in samples)
    areas = np.array([rows[rows[:, 0] == 0, 3:].prod(1).max(initial=0) for rows in boxes])
    has_person = np.array([sample.label == "person" for sample in samples])
    groups = {"no person": ~has_person} | {
        f"{100 * low:g}% to {high:.0%}": has_person & (areas > low) & (areas <= high)
        for low, high in pairwise(PERSON_AREA_EDGES)
    }
    rows: list[Row] = [["images", *(int(members.sum()) for members in groups.values())]]
    for name, evaluation in evaluations.items():
        is_correct = evaluation.outcomes.true_labels == evaluation.outcomes.predicted_labels
        rows.append([f"`{name}`", *(f"{is_correct[each].mean():.1%}" for each in groups.values())])
    print_markdown("Accuracy by the person's size", ["", *groups], rows)


def benchmark_device_cost(workloads: Workloads) -> dict[str, firmware_sim.Simulation]:
    """Return each model's Cortex-M4 simulation at QVGA, or at its own profile if it has one."""
    directories = {
        size: write_frames(
            workloads.create_directory(),
            sample_evenly(workloads.encode_camera_frames(size), SIMULATED_FRAME_COUNT),
        )
        for size in (QVGA, VGA, UXGA)
    }
    simulations, size_rows, core_rows = {}, list[Row](), list[Row]()
    for name in BUNDLED_MODELS:
        model = edge_jpeg.load(name)
        for core in Core:
            simulation = firmware_sim.simulate(model, [directories[QVGA]], target=core)
            summary, cost = simulation.summary(), simulation.mean_cost
            sizes = summary["peak_ram_bytes"], summary["flash_bytes"]
            millions = (
                f"{count / 1e6:.2f}M" for count in (cost.instructions, cost.cycles_estimate)
            )
            core_rows.append([f"`{name}`", core, *sizes, *millions])
            if core is Core.CORTEX_M4:
                simulations[name] = simulation
        if model.spec.input.profile is None:
            runs = [firmware_sim.simulate(model, [path]) for path in directories.values()]
            size_rows.append(
                [f"`{name}`", *(f"{r.mean_cost.cycles_estimate / 1e6:.2f}M" for r in runs)]
            )
    front_end = (f"{run.stages[0].cost.cycles_estimate / 1e6:.2f}M" for run in runs)
    header = ["model", *map(format_size, directories)]
    print_markdown("Cortex-M4 cycles", header, [*size_rows, ["the front end alone", *front_end]])
    header = ["model", "core", "RAM", "flash", "instructions", "cycles (estimate)"]
    print_markdown("Footprint at 320x240", header, core_rows)
    return simulations


def plot_comparison(results: dict[str, tuple[Evaluation, firmware_sim.Simulation]]) -> None:
    rows = {
        BASELINE_NAME: [
            100 * BASELINE_ACCURACY,
            BASELINE_CYCLES / 1e6,
            BASELINE_RAM_KB,
            BASELINE_FLASH_KB,
        ]
    }
    for name, (evaluation, simulation) in results.items():
        summary = simulation.summary()
        sizes = (summary[key] / 1024 for key in ("peak_ram_bytes", "flash_bytes"))
        rows[name] = [
            100 * evaluation.metrics.accuracy,
            summary["mean_cycles_estimate"] / 1e6,
            *sizes,
        ]
    titles = "test accuracy, %", "M cycles (estimate)", "RAM, KB", "flash, KB"
    figure = Figure(figsize=(9, 1 + 0.45 * len(rows)), layout="constrained")
    colours = ["#9aa3ad", *["#2a78d6"] * len(results)]
    columns = zip(*rows.values(), strict=True)
    for axes, title, values in zip(
        figure.subplots(1, 4, sharey=True), titles, columns, strict=True
    ):
        axes.bar_label(axes.barh(list(rows), values, color=colours), fmt="%.3g", padding=3)
        axes.set(title=title, xticks=[], xlim=(0, 1.25 * max(values)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(PLOT_PATH, dpi=100)


def main(
    data: Annotated[Path, typer.Argument(exists=True, help="Holds caltech101 and person.")],
    person: Annotated[
        Path | None, typer.Option(help="Test images in class directories: DATA/person.")
    ] = None,
    boxes: Annotated[Path | None, typer.Option(help="COCO's boxes, as YOLO label files.")] = None,
) -> None:
    """Print the tables of docs/models.md, and draw the plot."""
    person_models = [name for name in BUNDLED_MODELS if name.startswith("person")]
    tasks = dict.fromkeys(BUNDLED_MODELS, (data / "caltech101", Split.TEST))
    tasks |= dict.fromkeys(person_models, (person or data / "person", Split.ALL))
    evaluations = benchmark_accuracy(tasks)
    if boxes:
        benchmark_person_size({name: evaluations[name] for name in person_models}, boxes)
    with tempfile.TemporaryDirectory() as scratch_directory:
        simulations = benchmark_device_cost(Workloads(data, Path(scratch_directory)))
    plot_comparison({name: (evaluations[name], simulations[name]) for name in person_models})


if __name__ == "__main__":
    typer.run(main)
