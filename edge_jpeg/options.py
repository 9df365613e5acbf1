"""Option values of the CLI and the Python API. No heavy import, so that `--help` is fast."""

import math
from collections.abc import Iterable
from enum import StrEnum
from numbers import Real
from typing import NamedTuple, Self

from edge_jpeg.errors import OptionError

DEFAULT_MODEL = "caltech101"
DEFAULT_PREFIX = "edge_jpeg"
BUNDLED_MODELS = (DEFAULT_MODEL, "caltech101-tiny", "caltech101-bits", "person", "person-tiny")


ROTATIONS = (0, 90, 180, 270)  # degrees clockwise that make a frame upright
REGION_UNITS = 1 << 16  # a frame's width or height, in the kernels' fixed-point format


def parse_choice[E: StrEnum](choices: type[E], value: object, parameter: str) -> E:
    """Convert `value` to a member of `choices`, or raise OptionError that names `parameter`."""
    if value not in list(choices):
        raise OptionError(f"{parameter} must be one of {', '.join(choices)}, got {value!r}")
    return choices(str(value))


class Region(NamedTuple):
    """A rectangle, in fractions of the upright frame."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def parse(cls, value: str | Iterable[float]) -> Self:
        """Validate four numbers, or their comma-separated text. Raises OptionError."""
        try:
            region = cls(*map(float, value.split(",") if isinstance(value, str) else value))
            left, top, width, height = region.to_fixed_point()
        except TypeError, ValueError, OverflowError:
            raise OptionError(f"region must be left,top,width,height, got {value!r}") from None
        is_inside = max(region.left + region.width, region.top + region.height) <= 1 + 1e-6
        if min(left, top) < 0 or min(width, height) < 1 or not is_inside:
            raise OptionError(f"region must be fractions inside the frame, got {value!r}")
        return region

    def to_fixed_point(self) -> tuple[int, int, int, int]:
        """In REGION_UNITS, as the kernels and the C API take it."""
        left, top, width, height = (round(fraction * REGION_UNITS) for fraction in self)
        return left, top, min(width, REGION_UNITS - left), min(height, REGION_UNITS - top)


class InputKind(StrEnum):
    DCT = "dct"
    BITS = "bits"
    COEFFICIENTS = "coefficients"


class Size(StrEnum):
    TINY = "tiny"
    BASE = "base"


class Precision(StrEnum):
    BINARY = "binary"
    INT4 = "int4"
    INT8 = "int8"
    FLOAT = "float"


class Split(StrEnum):
    TRAIN = "train"
    VAL = "val"
    TEST = "test"
    ALL = "all"


class Format(StrEnum):
    ONNX = "onnx"
    QONNX = "qonnx"
    LARQ = "larq"
    C = "c"
    ARDUINO = "arduino"
    ESP_IDF = "esp-idf"
    ZEPHYR = "zephyr"
    LINUX = "linux"


class LinuxArch(StrEnum):
    X86_64 = "x86-64"
    AARCH64 = "aarch64"
    ARMV6 = "armv6"


class Core(StrEnum):
    CORTEX_M0PLUS = "cortex-m0plus"
    CORTEX_M4 = "cortex-m4"
    CORTEX_M33 = "cortex-m33"
    RV32IMC = "rv32imc"
    XTENSA = "xtensa"


class Board(StrEnum):
    RP2040 = "rp2040"
    RP2350 = "rp2350"
    NRF52840 = "nrf52840"
    STM32F4 = "stm32f4"
    ESP32 = "esp32"
    ESP32_S3 = "esp32-s3"
    ESP32_C3 = "esp32-c3"


class SerialFlash(NamedTuple):
    """Quad-SPI flash behind a set-associative cache."""

    mhz: float  # the SPI clock
    command_clocks: int  # command, address and dummy clocks before the data of each read
    line_bytes: int
    way_count: int
    cache_bytes: int
    instruction_cache_bytes: int = 0  # 0 if instructions and data share one cache

    def get_read_microseconds(self, byte_count: int) -> float:
        """Return the time to fill `byte_count` bytes of cache lines, at 4 bits per clock."""
        return (byte_count / self.line_bytes * self.command_clocks + 2 * byte_count) / self.mhz


class Preset(NamedTuple):
    """A core, its clock, and memory budgets in bytes. None is no budget."""

    core: Core = Core.CORTEX_M4
    mhz: float = 120
    ram: int | None = None
    flash: int | None = None
    serial_flash: SerialFlash | None = None


# docs/simulator.md gives the source of each value.
PRESETS = {
    Board.RP2040: Preset(
        Core.CORTEX_M0PLUS, 133, 264 << 10, 2 << 20, SerialFlash(66.5, 12, 8, 2, 16 << 10)
    ),
    Board.RP2350: Preset(
        Core.CORTEX_M33, 150, 520 << 10, 4 << 20, SerialFlash(75, 12, 8, 2, 16 << 10)
    ),
    Board.NRF52840: Preset(Core.CORTEX_M4, 64, 256 << 10, 1 << 20),
    Board.STM32F4: Preset(Core.CORTEX_M4, 168, 128 << 10, 1 << 20),
    Board.ESP32: Preset(Core.XTENSA, 240, 160 << 10, 4 << 20, SerialFlash(80, 20, 32, 2, 32 << 10)),
    Board.ESP32_S3: Preset(
        Core.XTENSA, 240, 333 << 10, 8 << 20, SerialFlash(80, 20, 32, 8, 32 << 10, 16 << 10)
    ),
    Board.ESP32_C3: Preset(
        Core.RV32IMC, 160, 313 << 10, 4 << 20, SerialFlash(80, 20, 32, 8, 16 << 10)
    ),
}


def resolve_preset(
    board: str | None = None,
    *,
    core: str | None = None,
    mhz: float | None = None,
    ram: int | None = None,
    flash: int | None = None,
) -> Preset:
    """Return the preset of `board`, or the default one, with each override that is not None.

    Raises:
        OptionError: `board` or `core` is unknown, or a number is not positive and finite.
    """
    for name, value in (("mhz", mhz), ("ram", ram), ("flash", flash)):
        if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
            raise OptionError(f"{name} must be a number greater than 0, got {value!r}")
    preset = Preset() if board is None else PRESETS[parse_choice(Board, board, "board")]
    return preset._replace(
        core=preset.core if core is None else parse_choice(Core, core, "target"),
        mhz=mhz or preset.mhz,
        ram=ram or preset.ram,
        flash=flash or preset.flash,
    )
