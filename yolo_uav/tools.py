"""The Python front door of the modes that make data and need no model."""

from pathlib import Path
from typing import Any

from yolo_uav import options
from yolo_uav.errors import ArgumentError


def synthesize(**kwargs: Any) -> Path:
    """`yolo_uav synth`: render a labelled dataset into `out`, or continue the one there. Returns its data YAML."""
    from yolo_uav.synth.rendering.generator import generate

    return generate(_arguments("synth", kwargs, out="flights"))


def annotate(**kwargs: Any) -> Path:
    """Label a simulator's class masks and depth images. Returns `out`/annotations.json, which is COCO."""
    from yolo_uav.data.spec import load_spec
    from yolo_uav.synth.labelling.annotator import annotate_recording

    args = _arguments("annotate", kwargs, data="uemm-air.yaml", out="labels")
    return annotate_recording(load_spec(args.data, args.root), Path(args.out).expanduser(), args.exist_ok)


def caption(**kwargs: Any) -> list[Path]:
    """Write captions and referring expressions for a dataset. Returns a JSON Lines file in `out` for each split."""
    from yolo_uav.data.spec import load_spec
    from yolo_uav.synth.describing.describer import describe_dataset

    args = _arguments("caption", kwargs, data="visdrone.yaml", out="captions")
    out = Path(args.out).expanduser()
    return describe_dataset(load_spec(args.data, args.root), args.split, out, args.seed, args.exist_ok)


def _arguments(mode: str, given: dict[str, Any], **needed: str) -> Any:
    """`needed` has an example for each argument that must be given."""
    args = options.complete(mode, options.check(mode, given))
    for key, example in needed.items():
        if not getattr(args, key):
            raise ArgumentError(f"{mode} needs {key}=, such as {key}={example}.")
    return args
