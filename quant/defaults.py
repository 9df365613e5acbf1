"""Validates a user's options, and provides defaults for the omitted ones."""

from dataclasses import replace

from edge_jpeg.common.files import AnyPath
from edge_jpeg.errors import READ_ERRORS, DataError, JpegError, OptionError, describe_error
from edge_jpeg.inference.preprocessing import InputReader
from edge_jpeg.jpeg.header import read_header_info
from edge_jpeg.jpeg.profile import ENCODABLE_SAMPLINGS, Profile, get_paper_profile
from edge_jpeg.jpeg.validation import read_jpeg
from edge_jpeg.modelfile.spec import InputSpec
from edge_jpeg.modelfile.validation import find_input_error
from edge_jpeg.options import BUNDLED_MODELS, InputKind, Precision, Region, Size, parse_choice
from quant.recipe import Recipe

NO_MODEL = "none"  # as the value of `start` or `teacher`
DEFAULT_CROPS = {InputKind.BITS: 128, InputKind.COEFFICIENTS: 64}
MAX_DCT_FRAME_SIDE = 320  # larger training frames are slower and give almost the same input
_STARTING_MODELS = {
    (InputKind.DCT, Size.BASE): "caltech101",
    (InputKind.DCT, Size.TINY): "person-tiny",
    (InputKind.BITS, Size.TINY): "caltech101-bits",
}


def check_integer(parameter: str, value: object, minimum: int, maximum: int = 2**63 - 1) -> None:
    """Raise OptionError unless `value` is None or an integer in the inclusive range."""
    if value is not None and not (isinstance(value, int) and minimum <= value <= maximum):
        limits = f"at least {minimum}" if maximum == 2**63 - 1 else f"{minimum} to {maximum}"
        raise OptionError(f"{parameter} must be an integer of {limits}, got {value!r}")


def resolve_input_kind(name: str | None, method: int | None) -> InputKind:
    if method is None:
        return parse_choice(InputKind, name or InputKind.DCT, "input")
    check_integer("method", method, 1, 5)
    kind = InputKind.COEFFICIENTS if method == 1 else InputKind.BITS
    if name not in (None, kind):
        raise OptionError(f"method={method} requires input={kind}, got input={name}")
    return kind


def resolve_input_and_camera(
    kind: InputKind,
    crop: int | None,
    like: AnyPath | None,
    region: Region | None = None,
    rotation: int = 0,
) -> tuple[InputSpec, Profile | None]:
    """Return the model's input, and the training frames' profile, or None for random profiles."""
    check_integer("crop", crop, 1)
    if kind is InputKind.DCT and crop is not None:
        raise OptionError(f"crop requires input=bits or coefficients, got crop={crop} with dct")
    input_spec = InputSpec(kind, region=region, rotation=rotation)
    try:
        frame = read_jpeg(like) if like else None
        camera = read_header_info(frame).profile if frame is not None else None
        if kind is InputKind.DCT:
            return input_spec, camera and _create_proxy_profile(camera, input_spec)
        input_spec = replace(
            input_spec, crop=crop or DEFAULT_CROPS[kind], profile=camera or get_paper_profile()
        )
        if message := find_input_error(input_spec):
            raise JpegError(message) if like else OptionError(message)
        if frame and InputReader(input_spec).read(frame).converted:
            raise JpegError(
                f"input={kind} requires upright baseline frames with the standard Huffman tables; "
                "use input=dct"
            )
    except READ_ERRORS as error:
        raise DataError(f"{like}: {describe_error(error)}") from error
    return input_spec, input_spec.profile


def _create_proxy_profile(camera: Profile, input_spec: InputSpec) -> Profile:
    """Return a small, encodable profile that approximates the region of `camera`'s frames."""
    sides: tuple[float, float] = camera.width, camera.height
    if input_spec.rotation % 180:
        sides = sides[1], sides[0]
    if region := input_spec.region:
        sides = sides[0] * region.width, sides[1] * region.height
    divisor = max(max(sides) / MAX_DCT_FRAME_SIDE, 1)
    width, height = (max(round(side / divisor), 1) for side in sides)
    sampling = camera.sampling_name if camera.sampling_name in ENCODABLE_SAMPLINGS else "4:2:0"
    tables = tuple(
        tuple(min(max(step, 1), 255) for step in table) for table in camera.quantisation[:3]
    )
    return replace(Profile.standard(width, height, 75, sampling), quantisation=tables)


def resolve_starting_model(recipe: Recipe, start: str | None) -> str | None:
    """Return `start`, or by default the bundled model with the recipe's input and size."""
    if start is not None:
        return None if start == NO_MODEL else start
    has_bundled_shape = recipe.precision is Precision.BINARY and recipe.method is None
    return _STARTING_MODELS.get((recipe.input.kind, recipe.size)) if has_bundled_shape else None


def is_model_file(teacher: str) -> bool:
    """Whether `teacher` names one of this project's models, as opposed to a timm model."""
    return teacher in BUNDLED_MODELS or teacher.endswith(".onnx")


def get_default_epochs(image_count: int) -> int:
    """Return an epoch count that takes a few minutes for up to a few thousand images."""
    return max(min(150_000 // image_count, 20 + image_count // 10), 20)
