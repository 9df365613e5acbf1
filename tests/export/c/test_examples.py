"""Builds each ecosystem's example against a mock camera, and compares its output to the host's."""

import configparser
import struct
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from PIL import Image

from edge_jpeg import JpegError, Model, load, modelfile
from edge_jpeg.jpeg.profile import Profile
from edge_jpeg.modelfile.spec import InputSpec
from edge_jpeg.options import InputKind, Region
from export import export
from export.c.cameras import CameraSettings
from tests.support.images import draw_jpeg, encode_image
from tests.support.models import create_random_model
from tests.support.tools import find_tool, run_command

MOCKS = Path(__file__).parent / "mocks"
FIXTURES = Path(__file__).parents[2] / "fixtures" / "version1"
GCC_FLAGS = ["-O1", "-Wall", "-Wextra", "-Werror", f"-I{MOCKS / 'common'}", "-Iinclude"]
QVGA, VGA = 320 * 240, 640 * 480


@cache
def create_model(width=0, height=0, sampling="4:2:2"):
    spec = replace(load(FIXTURES / "dct.onnx").spec, labels=("%s blue", "猫"))
    camera = {"width": width, "height": height, "sampling": sampling}
    return Model(modelfile.to_bytes(replace(spec, recipe={"camera": camera} if width else {})))


@cache
def create_frames():
    """Two scenes, with a damaged frame, a cut frame, and one over the driver's default buffer."""
    images = (Image.open(FIXTURES / "images" / label / "0.jpg") for label in ("red", "blue"))
    first, second = (encode_image(image, quality=95, restart_marker_rows=1) for image in images)
    long_frame = draw_jpeg(size=(320, 240), quality=90)
    assert QVGA // 5 < len(long_frame) < QVGA // 2
    damaged = second[:-300] + second[-200:]
    return *[first] * 5, long_frame, second, damaged, second[:700], *[second] * 4


def format_expected_output(frames, region=None, model=None):
    model, lines, stable_label = (model or create_model()).with_view(region), [], None
    smoother = model.create_smoother(5)
    for frame in frames:
        try:
            prediction = model.classify(frame)
        except JpegError as error:
            lines.append(f"skipped: {error}")
            continue
        lines.append(prediction.label + " (damaged)" * prediction.damaged)
        if (label := smoother.update(prediction)) != stable_label:
            lines.append(f"event: {label or '(none)'}")
            stable_label = label
    return lines


def run_example(program, frames):
    """Return the lines after the self-test, and the settings that the mock camera received."""
    process = run_command(program, stdin=b"".join(struct.pack("<I", len(f)) + f for f in frames))
    self_test, *lines = process.stdout.decode().splitlines()
    assert self_test == "self-test passed"
    settings = (line.split("=") for line in process.stderr.decode().splitlines())
    return lines, {name: int(value) for name, value in settings}


def build_sketch(directory, model, name, define="UNUSED"):
    export(model, directory / "libraries" / "edge_jpeg", "arduino")
    (directory / "build").mkdir()
    run_command(
        *(find_tool("arduino-builder"), "-compile", "-fqbn", "mock:host:host"),
        *("-hardware", "/usr/share/arduino-builder", "-hardware", MOCKS / "arduino/hardware"),
        *("-tools", "/usr/share/arduino-builder", "-build-path", directory / "build"),
        *("-libraries", directory / "libraries", "-libraries", MOCKS / "arduino/libraries"),
        *("-prefs", f"build.extra_flags=-D{define}"),
        directory / f"libraries/edge_jpeg/examples/{name}/{name}.ino",
    )
    return directory / "build" / "program"


def test_frames_cover_events_damage_and_errors():
    lines = format_expected_output(create_frames())
    assert len({line for line in lines if line.startswith("event: ")}) >= 2
    assert any(line.endswith("(damaged)") for line in lines)
    assert any(line.startswith("skipped: ") for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Classify", "ArducamSpi"])
def test_arduino_example_prints_host_labels_and_events(tmp_path, name):
    lines, settings = run_example(build_sketch(tmp_path, create_model(), name), create_frames())
    assert lines == format_expected_output(create_frames())
    assert settings["framesize"] == QVGA
    if name == "Classify":
        assert (settings["xclk"], settings["d7"], settings["psram"]) == (0, 35, 0)


@pytest.mark.slow
def test_arduino_example_builds_with_person_model(tmp_path):
    lines, _ = run_example(build_sketch(tmp_path, load("person"), "Classify"), create_frames())
    assert lines == format_expected_output(create_frames(), model=load("person"))


@pytest.mark.slow
def test_arduino_example_follows_camera_and_survives_null_frame(tmp_path):
    model = create_model(640, 480, "grey")
    sketch = build_sketch(tmp_path, model, "Classify", "CONFIG_IDF_TARGET_ESP32S3")
    (message, *lines), settings = run_example(sketch, [b"", draw_jpeg()])
    assert message.startswith("no frame")
    assert lines == [model.classify(draw_jpeg()).label]
    expected = {"framesize": VGA, "special_effect": 2, "psram": 1, "xclk": 10, "d7": 48}
    assert settings == expected | {"vflip": 0, "hmirror": 0}


@pytest.mark.slow
def test_esp_idf_example_selects_each_board(tmp_path):
    export(create_model(), tmp_path, "esp-idf")
    run_command(
        find_tool("gcc"), *GCC_FLAGS, "-c", "edge_jpeg.c", "edge_jpeg_self_test.c", cwd=tmp_path
    )
    kconfig = (tmp_path / "examples/classify/main/Kconfig.projbuild").read_text()
    boards = {  # xclk, d7 and vflip, as in the CameraWebServer example of arduino-esp32
        "AI_THINKER": (0, 35, 0),
        "ESP_EYE": (4, 36, 0),
        "XIAO_ESP32S3": (10, 48, 0),
        "ESP32S3_EYE": (15, 16, 1),
    }
    for board, expected in boards.items():
        assert f"config CAMERA_MODEL_{board}\n" in kconfig
        run_command(
            *("gcc", *GCC_FLAGS, f"-DCONFIG_CAMERA_MODEL_{board}", f"-I{MOCKS / 'esp-idf'}"),
            *(f"-I{MOCKS / 'arduino/libraries/esp_camera'}", MOCKS / "esp-idf/start.c"),
            *("examples/classify/main/main.c", "edge_jpeg.o", "edge_jpeg_self_test.o"),
            cwd=tmp_path,
        )
        lines, settings = run_example(tmp_path / "a.out", create_frames())
        assert lines == format_expected_output(create_frames())
        assert (settings["xclk"], settings["d7"], settings["vflip"]) == expected
    defaults = (tmp_path / "examples/classify/sdkconfig.defaults").read_text()
    assert all(f"_{name}=y" in defaults for name in ("MHZ_240", "FLASHMODE_QIO", "FLASHFREQ_80M"))


@pytest.mark.slow
def test_zephyr_sample_uses_two_small_buffers_and_joins_split_frames(tmp_path):
    export(create_model(640, 480), tmp_path, "zephyr")
    lines = (tmp_path / "samples/classify/prj.conf").read_text().splitlines()
    config = dict(line.split("=") for line in lines if line.startswith("CONFIG_"))
    assert int(config["CONFIG_VIDEO_BUFFER_POOL_HEAP_SIZE"]) <= 96 << 10
    run_command(
        *(find_tool("gcc"), *GCC_FLAGS, f"-I{MOCKS / 'zephyr'}", *tmp_path.rglob("*.c")),
        *(f"-D{name}={value}" for name, value in config.items()),
        cwd=tmp_path,
    )
    frames = [*create_frames(), draw_jpeg(size=(640, 480), quality=95)]
    (fallback, *lines), _ = run_example(tmp_path / "a.out", frames)
    assert fallback == "no 640x480 mode; trying 320x240"
    assert lines == format_expected_output(frames)


@pytest.mark.slow
@pytest.mark.parametrize("region", [None, (0, 0, 0.9, 0.5)])
def test_cmake_example_classifies_files_and_streams(tmp_path, region):
    export(create_model().with_view(region), tmp_path, "c")
    run_command(find_tool("cmake"), "-B", "build", cwd=tmp_path)
    run_command("cmake", "--build", "build", cwd=tmp_path)
    example, frames = tmp_path / "build" / "edge_jpeg_example", create_frames()
    (tmp_path / "a.jpg").write_bytes(draw_jpeg())
    (tmp_path / "cut.jpg").write_bytes(draw_jpeg()[:100])
    process = run_command(example, "cut.jpg", "a.jpg", cwd=tmp_path, status=1)
    error, label = format_expected_output([draw_jpeg()[:100], draw_jpeg()], region)
    assert process.stdout.decode() == f"cut.jpg\t{error}\na.jpg\t{label}\n"
    assert process.stderr == b"self-test passed\n"
    (tmp_path / "clip.mjpeg").write_bytes(b"".join(frames))
    for source in ("clip.mjpeg", "-"):
        process = run_command(example, source, cwd=tmp_path, stdin=b"".join(frames) + b"\r\n--end")
        assert process.stdout.decode().splitlines() == format_expected_output(frames, region)
    assert b"-: no JPEG frames" in run_command(example, "-", stdin=b"text", status=1).stderr


def test_library_properties_has_no_empty_field(tmp_path):
    export(create_model(), tmp_path, "arduino")
    parser = configparser.ConfigParser()
    parser.read_string("[library]\n" + (tmp_path / "library.properties").read_text())
    assert parser["library"]["url"].startswith("https://")
    assert all(parser["library"].values())


def test_export_warns_if_no_camera_mode_matches_profile(tmp_path, caplog):
    export(create_random_model("bits"), tmp_path, "arduino")
    assert "72x40" in caplog.text
    for sketch in tmp_path.rglob("*.ino"):
        assert "no mode for the model's 72x40 frames" in sketch.read_text()


@pytest.mark.parametrize(
    ("size", "esp32", "buffer_mode", "arducam"),
    [
        ((320, 240), "QVGA", "VGA", "QVGA"),
        ((240, 240), "240X240", "HVGA", "320X320"),
        ((800, 600), "SVGA", "SXGA", "VGA"),
        ((1600, 1200), "UXGA", "UXGA", "UXGA"),
        ((640, 360), "HD", "UXGA", "HD"),
    ],
)
def test_camera_mode_keeps_aspect_ratio(size, esp32, buffer_mode, arducam):
    camera = CameraSettings.from_spec(create_model(*size).spec)
    assert (camera.esp32.name, camera.arducam.name) == (esp32, arducam)
    assert camera.esp32_buffer_mode == buffer_mode


def test_camera_size_comes_from_profile_or_region():
    spec = create_model().spec
    bits = InputSpec(InputKind.BITS, 32, Profile.standard(640, 480, 80, "4:2:2"))
    for source in (bits, InputSpec(region=Region(0, 0, 0.25, 0.25))):
        mode = CameraSettings.from_spec(replace(spec, input=source)).esp32
        assert (mode.name, mode.is_compatible) == ("VGA", True)
