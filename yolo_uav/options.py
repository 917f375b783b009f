"""Arguments: ours, declared here once, and Ultralytics', with the defaults that differ and those that we refuse."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from yolo_uav.engine.defaults import CONF
from yolo_uav.errors import ArgumentError, YOLOUAVError, one_line, suggest
from yolo_uav.files import listed_paths, read_yaml
from yolo_uav.text.prompts import read_prompts, read_words


@dataclass(frozen=True)
class Option:
    modes: tuple[str, ...]
    help: str
    parse: Callable[[Any], Any]
    """Returns the value in its one internal form, or raises ValueError with what was expected."""
    default: Any = None


def _number(low: float, high: float, expected: str) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
            raise ValueError(expected)
        return value

    return parse


def _count(high: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= high:
            raise ValueError(f"a whole number from 1 to {high}")
        return value

    return parse


def _one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(" or ".join(choices))
        return str(value).lower()

    return parse


def _tile(value: Any) -> str | int | bool:
    if value is True or str(value).lower() == "auto":
        return "auto"
    return value if value is False else int(_number(32, 1e6, "auto, False or a size of 32 pixels or more")(value))


def _image_size(value: Any) -> int:
    sides = value if isinstance(value, list | tuple) and value else [value]
    return int(max(map(_number(64, 16384, "a size from 64 to 16384 pixels"), sides)))


def _paths(value: Any) -> str:
    """Several datasets, or their roots, stand between commas."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("True or False")
    return value


def _unknown(value: Any) -> bool | str:
    scores = ("margin", "distance", "energy", "objectness", "msp")
    if not isinstance(value, bool) and str(value).lower() not in scores:
        raise ValueError(f"True, False, or a score: {', '.join(scores)}")
    return scores[0] if value is True else value and str(value).lower()


def _stages(value: Any) -> int | list[int]:
    parse = _number(0, 1e6, "a count, or a list of the trunk's stages from 0")
    return [int(parse(stage)) for stage in value] if isinstance(value, list | tuple) else int(parse(value))


EVERY_MODE = ("train", "val", "predict", "calibrate")
OPTIONS = {
    "root": Option(
        ("train", "val", "calibrate", "check", "synonyms", "annotate", "caption", "export", "benchmark"),
        "where the dataset is, overriding the YAML's `path`",
        _paths,
    ),
    "prompts": Option(
        ("val", "predict", "export"), "what to find: a list, comma-separated words, or a file of them", read_prompts
    ),
    "holdout": Option(
        ("train", "val"), "classes, or a split of the data YAML, to leave out and then score as unseen", read_words
    ),
    "holdout_mode": Option(
        ("train",),
        "`drop` images with a held-out class, or only `ignore` those boxes",
        _one_of("drop", "ignore"),
        "drop",
    ),
    "unknown": Option(
        ("train", "val", "predict"), "add the class `unknown` for objects outside the vocabulary", _unknown, False
    ),
    "voc07": Option(("train", "val"), "also give VOC2007's 11-point AP at IoU 0.5 and 0.7", _flag, False),
    "tile": Option(EVERY_MODE, "`auto` (unless imgsz is set), a size in source pixels, or False", _tile),
    "overlap": Option(EVERY_MODE, "the share by which tiles overlap", _number(0, 0.75, "a share from 0 to 0.75"), 0.2),
    "gsd": Option(EVERY_MODE, "the images' metres per pixel", _number(1e-4, 1e3, "metres per pixel, such as 0.05")),
    "weather": Option(
        ("train",), "the share of crops that get haze, blur or other light", _number(0, 1, "a share from 0 to 1"), 0.1
    ),
    "visualize": Option(("predict",), "save a heat map of where each prompt responds", _flag, False),
    "save_visdrone": Option(("val", "predict"), "write the predictions as a VisDrone submission", _flag, False),
    "modalities": Option(EVERY_MODE, "run on these of the modalities only, such as rgb,depth", read_words),
    "sensor_dropout": Option(
        ("train",), "the share of crops that lose some modalities", _number(0, 1, "a share from 0 to 1"), 0.25
    ),
    "height": Option(("predict",), "the camera's metres above the ground", _number(0.1, 1e5, "metres, such as 60")),
    "pitch": Option(("predict",), "the gimbal's angle; -90 is straight down", _number(-180, 90, "-180 to 90 degrees")),
    "yaw": Option(("predict",), "the camera's heading, clockwise from north", _number(-360, 360, "degrees")),
    "fov": Option(("predict",), "the lens's angle from left to right", _number(0.1, 170, "0.1 to 170 degrees")),
    "save_geojson": Option(("predict",), "write where the objects are on the ground", _flag, False),
    "save_csv": Option(("predict",), "write a table of the detections", _flag, False),
    "save_dataset": Option(("predict",), "write the predictions as a dataset, to correct and train on", _flag, False),
    "text_input": Option(("export",), "keep the text embeddings as an input, so that prompts can change", _flag, False),
    "out": Option(("synth", "annotate", "caption"), "the folder to write", str),
    "preset": Option(("synth",), "uemm, vehicle-150 or vehicle-300", str, "uemm"),
    "frames": Option(("synth",), "how many frames the dataset is to have", _count(10_000_000), 240),
    "scene_frames": Option(("synth",), "how many of them show each scene", _count(10_000)),
    "grounds": Option(("synth",), "only these kinds of ground, such as town,snow", read_words),
    "light": Option(("synth",), "only these of day, dusk and night", read_words),
    "video": Option(("synth",), "fly each scene without a break, with moving traffic", _flag, False),
    "fps": Option(("synth",), "a video's frames a second", _number(0.1, 240, "a rate from 0.1 to 240"), 10),
    "models": Option(("synth",), "glTF or OBJ files, or a folder of them, to add as classes", listed_paths),
    "samples": Option(("synth",), "rays to a pixel; more are slower and give smoother edges", _count(64), 1),
    "blender": Option(("synth",), "the Blender program, or a Python that has bpy", str),
}
ONLY_OF_ULTRALYTICS = {
    "calibrate": (
        *("data", "split", "fraction", "imgsz", "iou", "batch", "device", "amp", "quantize"),
        *("project", "name", "exist_ok"),
    ),
    "synth": ("imgsz", "seed"),
    "annotate": ("data", "exist_ok"),
    "caption": ("data", "split", "seed", "exist_ok"),
}
"""The modes that take no other of its arguments."""

# Ultralytics' arguments that we read more strictly, or in more forms, than it does.
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "imgsz": _image_size,
    "freeze": _stages,
    "classes": read_words,
    "time": _number(1e-6, 1e5, "a number of hours, such as 0.5"),
    "split": _one_of("train", "val", "test"),
    "data": _paths,
    "project": str,
    "save_dir": str,
    "momentum": _number(0, 0.9999, "a number from 0 to just under 1"),
    "pretrained": lambda value: value if isinstance(value, bool) else str(value),
}

# None means that the value follows from the data or from the length of the run.
DEFAULTS: dict[str, dict[str, Any]] = {
    "train": {
        **dict.fromkeys(("flipud", "nbs", "warmup_epochs", "close_mosaic")),
        "batch": -1,
        "conf": 0.001,
        "momentum": 0.9,
        "mosaic": 0.5,
        "scale": 0.4,
        "hsv_s": 0.5,
        "hsv_v": 0.3,
    },
    "val": {"conf": 0.001, "batch": 8},
    "predict": {"conf": CONF, "batch": 1, "save": False, "tracker": None},
    "export": {"batch": 1, "format": "onnx", "dynamic": None},
    "check": {"batch": 1},
    "caption": {"split": None},
}
_EVERY_MODE_DEFAULTS = {"imgsz": None, "max_det": 100_000}

REFUSED = (
    *("augment", "augmentations", "cls_pw", "copy_paste", "cutmix", "distill_model", "embed", "mixup"),
    *("multi_scale", "perspective", "task"),
)
"""These would change the result, so ignoring them would mislead."""
FLAGS = (
    *("resume", "exist_ok", "show", "cos_lr", "half", "visualize", "video", "unknown", "voc07"),
    *("save", "save_txt", "save_conf", "save_crop", "save_json", "save_visdrone"),
    *("save_geojson", "save_csv", "save_dataset", "text_input", "int8", "dynamic"),
)
"""On the command line, these may stand without `=True`."""
WITHOUT_EFFECT = ("compile", "dfl", "dnn", "dropout", "nms", "profile", "rect", "warmup_bias_lr", "warmup_momentum")


def check(mode: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that were given, each in its one internal form. None counts as not given."""
    from ultralytics.cfg import _handle_deprecation, check_cfg
    from ultralytics.utils import DEFAULT_CFG_DICT, LOGGER

    values = dict(given)
    if path := values.pop("cfg", None):
        # A run's args.yaml holds the arguments of every mode, and its own place.
        foreign = {key for key, option in OPTIONS.items() if mode not in option.modes} | {"model", "mode", "save_dir"}
        values = {key: value for key, value in read_yaml(Path(str(path))).items() if key not in foreign} | values
    if (half := values.pop("half", None)) is not None:
        values.setdefault("quantize", 16 if half else 32)
    known = {*DEFAULT_CFG_DICT, *OPTIONS, *REFUSED, "save_dir"}
    checked = {}
    for key, value in _handle_deprecation(values).items():
        if key not in known:
            hint = suggest(str(key), known) or " `yolo_uav --help` lists them."
            raise ArgumentError(f"'{key}' is not an argument.{hint}")
        if value is None:
            continue
        if key in OPTIONS and mode not in OPTIONS[key].modes and value != DEFAULT_CFG_DICT.get(key):
            raise ArgumentError(f"{key}= is for {' and '.join(OPTIONS[key].modes)}, not for {mode}. Leave it out.")
        if key not in OPTIONS and key not in ONLY_OF_ULTRALYTICS.get(mode, known):
            raise ArgumentError(f"{key}= is not for {mode}. Leave it out.")
        if key in REFUSED and value != DEFAULT_CFG_DICT.get(key):
            raise ArgumentError(f"{key}={value} is not supported by yolo_uav's models. Leave it out.")
        if key in WITHOUT_EFFECT and value != DEFAULT_CFG_DICT[key]:
            LOGGER.warning(f"{key}={value} has no effect on yolo_uav's models.")
        checked[key] = _parsed(key, value)
    try:
        check_cfg(checked)
    except (TypeError, ValueError) as error:
        raise ArgumentError(one_line(error)) from None
    if checked.get("quantize") not in (None, 16, 32) and mode != "export":
        raise ArgumentError(f"quantize={checked['quantize']} is for export. Use 16 or 32, or run an export.")
    return checked


def complete(mode: str, checked: Mapping[str, Any]) -> Any:
    """Fill in every other argument's default, and return Ultralytics' namespace."""
    from ultralytics.utils import DEFAULT_CFG_DICT, IterableSimpleNamespace

    # Training hands its arguments on to validation, so the modes that run a model all get each other's.
    ours = {key: option.default for key, option in OPTIONS.items() if {mode, *EVERY_MODE} & set(option.modes)}
    values = {**DEFAULT_CFG_DICT, **ours, **_EVERY_MODE_DEFAULTS, **DEFAULTS.get(mode, {}), **checked, "mode": mode}
    # Ultralytics asks for a batch size to be chosen with -1 or a fraction.
    values["batch"] = int(values["batch"]) if values["batch"] >= 1 else DEFAULTS[mode]["batch"]
    return IterableSimpleNamespace(**values)


def _parsed(key: str, value: Any) -> Any:
    parse = OPTIONS[key].parse if key in OPTIONS else _PARSERS.get(key)
    try:
        return parse(value) if parse else value
    except YOLOUAVError:
        raise
    except ValueError as expected:
        raise ArgumentError(f"{key}={value!r} is invalid. Give {expected}.") from None
