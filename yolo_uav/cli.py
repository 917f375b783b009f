"""The `yolo_uav` command. PyTorch is imported only once the words on the command line make sense."""

import ast
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from yolo_uav import __version__, options, tools
from yolo_uav.catalogue import BUNDLED, SAMPLE, find_model
from yolo_uav.errors import ArgumentError, YOLOUAVError, one_line, suggest
from yolo_uav.files import read_yaml, shipped_files

MODES = {
    "train": "model=uav-ovd.yaml data=dior.yaml root=/data/DIOR time=1",
    "val": "model=best.pt data=dior.yaml",
    "predict": 'source=flight/ prompts="car,boat,swimming pool" model=best.pt    (by itself: a sample frame)',
    "track": "source=DJI_0001.MP4    (predict, with an identity for each object and a count of them)",
    "export": "model=best.pt format=onnx    (or openvino, torchscript, engine)",
    "benchmark": "model=best.pt source=photo.jpg    (times predict on this machine, by stage and by runtime)",
    "calibrate": "model=yolo26s.pt data=mine.yaml    (readies a model that `train` did not write for unknown=True)",
    "check": "data=mine.yaml    (counts, box sizes, and every faulty label or image)",
    "synonyms": "data=mine.yaml    (starts mine.synonyms.yaml, for you to edit)",
    "synth": "preset=uemm frames=500 out=flights    (renders a labelled dataset in Blender)",
    "annotate": "data=uemm-air.yaml root=recording out=labels    (boxes and masks from class masks and depth)",
    "caption": "data=visdrone.yaml out=captions    (captions and referring expressions from labels)",
}
TOOLS = {"synth": tools.synthesize, "annotate": tools.annotate, "caption": tools.caption}
TEXT_KEYS = (
    *("model", "data", "root", "source", "project", "name", "prompts", "holdout", "classes", "cfg"),
    *("out", "models", "blender", "modalities", "tracker"),
)
"""Never read as numbers, so that `name=007` and `prompts=1e3` stay as they were typed."""
CONSTANTS = {"true": True, "false": False, "none": None}
FAILED, INTERRUPTED = 1, 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if not words or {"help", "--help", "-h"} & set(words):
        sys.stdout.write(help_text())
        return 0
    if words in (["version"], ["--version"]):
        sys.stdout.write(f"{__version__}\n")
        return 0
    try:
        run(*parse(words))
    except (YOLOUAVError, OSError) as error:
        sys.stderr.write(f"yolo_uav: error: {one_line(error)}\n")
        return FAILED
    except KeyboardInterrupt:
        sys.stderr.write("\nyolo_uav: interrupted.\n")
        return INTERRUPTED
    return 0


def help_text() -> str:
    modes = [f"  yolo_uav {mode:<10}{example}" for mode, example in MODES.items()]
    ours = [f"  {key:<14}{option.help} [{', '.join(option.modes)}]" for key, option in options.OPTIONS.items()]
    sections = [
        f"yolo_uav {__version__}: open-vocabulary detection for drone and overhead imagery",
        "Usage: yolo_uav MODE key=value ...",
        "\n".join(["Modes:", *modes]),
        f"Models:   {', '.join(shipped_files('cfg'))},\n"
        f"          {BUNDLED} (trained, for non-commercial use; the default of predict),\n"
        "          a checkpoint, or a YAML or checkpoint of stock Ultralytics such as yolo26s.pt",
        f"Datasets: {', '.join(shipped_files('datasets_yaml'))}, or any Ultralytics data YAML",
        "\n".join(["Arguments of our own:", *ours]),
        "Ultralytics' arguments keep their meaning: time, epochs, batch, imgsz, device, conf, resume, name ...",
    ]
    return "\n\n".join(sections) + "\n"


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Return the mode and the arguments. As with `yolo`, a bare `resume` means `resume=True`."""
    modes, arguments = [], {}
    for word in words:
        key, equals, text = word.removeprefix("--").partition("=")
        if key == "mode" and equals:
            modes.append(text)
        elif equals and key in arguments:
            raise ArgumentError(f"{key}= is given twice. Remove one.")
        elif equals:
            arguments[key] = text if key in TEXT_KEYS and text != "None" else _value(text)
        elif key in options.FLAGS:
            arguments[key] = True
        elif key != "detect":
            modes.append(key)
    for word in modes:
        if word not in MODES:
            hint = suggest(word, MODES) if word == modes[0] else " Quote a value that has spaces."
            raise ArgumentError(f"'{word}' is neither a mode nor a key=value.{hint} See `yolo_uav --help`.")
    if len(modes) != 1:
        raise ArgumentError(f"Give one mode: {', '.join(MODES)}. See `yolo_uav --help`.")
    return modes[0], arguments


def _value(text: str) -> Any:
    if text.lower() in CONSTANTS:
        return CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def run(mode: str, arguments: dict[str, Any]) -> None:
    if mode in TOOLS:
        TOOLS[mode](**arguments)
        return
    configured = read_yaml(Path(arguments["cfg"])) if arguments.get("cfg") else {}
    if (name := arguments.pop("model", None)) is None:
        name = configured.get("model")
    if name is not None:
        find_model(str(name))
    if mode == "synonyms":
        _start_synonyms(options.check(mode, arguments))
        return
    if mode == "check":
        _model_module().check(**arguments)
        return
    if name is None and mode in ("val", "calibrate", "export"):
        raise ArgumentError(f"{mode} needs model=, such as model=runs/detect/train/weights/best.pt or model={BUNDLED}.")
    if mode == "predict" and "source" not in arguments | configured:
        sys.stdout.write("There is no source=, so this runs on the sample frame.\n")
        arguments["source"] = SAMPLE
    # A run takes on the bundled weights, and with them their data's terms, only if it names them.
    model = _model_module().YOLOUAV(name or ("uav-ovd.yaml" if mode == "train" else BUNDLED))
    if mode in ("predict", "track"):
        for _ in getattr(model, mode)(**{"save": True, **arguments, "stream": True}):
            pass
    else:
        getattr(model, mode)(**arguments)


def _model_module() -> Any:
    """Importing PyTorch makes a million lasting objects, which the collector would search again and again."""
    if "torch" not in sys.modules:
        gc.disable()
        import_module("yolo_uav.model")
        gc.freeze()
        gc.enable()
    return import_module("yolo_uav.model")


def _start_synonyms(arguments: dict[str, Any]) -> None:
    from yolo_uav.data.spec import load_spec
    from yolo_uav.text.synonyms import start_synonyms_file

    if "data" not in arguments:
        raise ArgumentError("synonyms needs data=, such as data=mine.yaml.")
    spec = load_spec(arguments["data"], arguments.get("root"))
    if "site-packages" in spec.synonyms_path.parts:
        raise ArgumentError(f"{spec.yaml_path} belongs to an installed package. Copy it, and give the copy as data=.")
    path = spec.synonyms_path.resolve()
    if not path.is_relative_to(spec.yaml_path.parent.resolve()) or path.suffix not in (".yaml", ".yml"):
        raise ArgumentError(f"{path} is no YAML in the folder of {spec.yaml_path}. Change `synonyms:`, or write it.")
    filled = start_synonyms_file(spec.names, spec.synonyms_path)
    sys.stdout.write(f"Wrote {spec.synonyms_path}, with synonyms for {filled} of {len(spec.names)} classes.\n")
