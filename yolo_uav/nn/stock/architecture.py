"""Ultralytics' model YAML as one of ours: checked, cut down to detection, and given our other keys' values."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn
from ultralytics.nn import modules
from ultralytics.nn.tasks import guess_model_scale

from yolo_uav.errors import BadFileError

ARCHITECTURE_KEYS = (
    *("backbone", "head", "nc", "reg_max", "activation"),
    *("scale", "scales", "depth_multiple", "width_multiple"),
)
BOX_HEADS = ("Detect", "v10Detect", "WorldDetect", "YOLOEDetect", "RTDETRDecoder")
TEXT_HEADS = ("WorldDetect", "YOLOEDetect")
MASK_HEADS = {
    **dict.fromkeys(("Segment", "Segment26"), "Detect"),
    **dict.fromkeys(("YOLOESegment", "YOLOESegment26"), "YOLOEDetect"),
}
"""Each is the head for boxes that it maps to, with mask branches added. YOLOE's public weights all have one."""
OPEN_CLIP_NAMES = {
    "clip:ViT-B/32": "ViT-B-32-quickgelu:openai",
    "mobileclip:blt": "MobileCLIP-B:datacompdr_lt",
    "mobileclip2:b": "MobileCLIP2-B:dfndr2b",
}
"""The text encoders that Ultralytics' `text_model` can name."""
MAX_LAYERS = 1000
_ACTIVATION = re.compile(r"(?:torch\.)?nn\.(\w+)\((?:inplace=|negative_slope=|True|False|[-\d., ])*\)", re.ASCII)


def is_stock(values: Mapping[str, Any]) -> bool:
    return {"backbone", "head"} <= values.keys()


def as_our_keys(stock: Mapping[str, Any], origin: Path) -> dict[str, Any]:
    """The keys of a `StockConfig`. `origin` gives the scale, unless `stock` names its own."""
    architecture: dict[str, Any] = {"nc": 80}
    architecture |= {key: stock[key] for key in ARCHITECTURE_KEYS if stock.get(key) is not None}
    if not _has_rows(architecture):
        raise BadFileError(f"{origin}: `backbone` and `head` must list rows of [from, repeats, module, arguments].")
    if stock.get("channels", 3) != 3:
        raise BadFileError(f"{origin} takes {stock['channels']} channels. Use a model for 3-channel images.")
    scales = architecture["scales"] if isinstance(architecture.get("scales"), dict) else {}
    architecture["scale"] = architecture.get("scale") or guess_model_scale(origin) or next(iter(scales), "")
    # YOLOv9e's published weights call their first layer by a name that Ultralytics has since dropped.
    rows = architecture["backbone"]
    architecture["backbone"] = [[*row[:2], "nn.Identity", []] if row[2] == "Silence" else row for row in rows]
    *neck, (sources, repeats, head, arguments) = architecture["head"]
    if head in MASK_HEADS:  # Two arguments for the masks follow the number of classes.
        head, arguments = MASK_HEADS[head], arguments[3:]
    else:
        arguments = arguments[1:]
    architecture["head"] = [*neck, [sources, repeats, head, ["nc", *arguments]]]
    text = head in TEXT_HEADS
    text_model = str(stock.get("text_model", "mobileclip:blt" if head == "YOLOEDetect" else "clip:ViT-B/32"))
    return {
        "family": "stock",
        "architecture": architecture,
        "text": text,
        "class_extension": text,
        "clip": OPEN_CLIP_NAMES.get(text_model, text_model),
        "templates": ["{}"],  # These models were trained on bare names.
        "generic_words": [],
        "prompt_slots": 80,
        "tile_px": 640,
        "iou": 0.7,
        "rare_class_sampling": 0.5,
        "loss_weights": {"cls": 1, "iou": 2, "l1": 5, "wasserstein": 1},
        "train": {"lr0": 0.0003 if head == "RTDETRDecoder" else 0.001},
    }


def architecture_rules(architecture: Mapping[str, Any]) -> list[tuple[bool, str]]:
    """Ultralytics' parser evaluates `activation` as Python, and calls whatever a row names."""
    if not _has_rows(architecture):
        return [(False, "`architecture` must hold Ultralytics' `backbone` and `head`")]
    rows, activation = [*architecture["backbone"], *architecture["head"]], architecture.get("activation")
    foreign = next((name for _, _, name, _ in rows if not _is_layer(name)), None)
    # A detector or segmenter of torchvision's downloads its backbone even when it is to have no weights.
    borrowed = [str([*arguments, "", ""][1]).lower() for _, _, name, arguments in rows if name == "TorchVision"]
    called = _ACTIVATION.fullmatch(str(activation).strip())
    return [
        (rows[-1][2] in BOX_HEADS, f"a {rows[-1][2]} head gives no upright boxes. Use a model for detection"),
        (foreign is None, f"'{foreign}' is no layer of Ultralytics or torch.nn. Correct that row"),
        (all(map(_is_classifier, borrowed)), "a `TorchVision` row must name one of its classifiers"),
        (not activation or bool(called and _is_layer(f"nn.{called[1]}")), "`activation` must be like nn.ReLU()"),
        (sum(max(row[1], 1) for row in rows) <= MAX_LAYERS, f"the limit is {MAX_LAYERS} layers"),
    ]


def _has_rows(architecture: Mapping[str, Any]) -> bool:
    parts = architecture.get("backbone"), architecture.get("head")
    return all(isinstance(rows, list) and rows and all(map(_is_row, rows)) for rows in parts)


def _is_row(row: Any) -> bool:
    return isinstance(row, list) and [type(item) for item in row[1:]] == [int, str, list]


def _is_layer(name: str) -> bool:
    found = getattr(nn, name[3:], None) if name.startswith("nn.") else getattr(modules, name, None)
    return isinstance(found, type) and issubclass(found, nn.Module)


def _is_classifier(name: str) -> bool:
    from torchvision import models

    return name in models.list_models(models)
