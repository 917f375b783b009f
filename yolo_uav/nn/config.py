"""A model YAML as a checked record. `cfg/uav-ovd.yaml` explains each key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from yolo_uav.errors import BadFileError, suggest
from yolo_uav.files import find_file, read_yaml
from yolo_uav.text.clip import TextEncoder

LOSS_TERMS = ("cls", "iou", "l1", "wasserstein", "dense")


@dataclass(frozen=True)
class ModelConfig:
    alignment: bool
    fusion: bool
    class_extension: bool
    text: bool
    clip: str
    templates: tuple[str, ...]
    generic_words: tuple[str, ...]
    prompt_slots: int
    trunk_blocks: tuple[int, ...]
    trunk_width: int
    width: int
    heads: int
    feedforward: int
    encoder_expansion: float
    encoder_depth: int
    decoder_schedule: tuple[int, ...]
    points: int
    queries: int
    new_word_queries: int
    denoising_queries: int
    tile_px: int
    loss_weights: dict[str, float]
    train: dict[str, Any]

    @classmethod
    def from_yaml(cls, name: str | Path) -> ModelConfig:
        """Read a model YAML, the user's or a shipped one, on top of the one that it `extends`."""
        path = find_file(name, "cfg", "Model")
        return cls.from_dict(_with_bases(path, seen=()), path)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], origin: Path) -> ModelConfig:
        """Check plain data that came from the file `origin`."""
        types = get_type_hints(cls)
        if {"backbone", "head"} <= values.keys():
            raise BadFileError(f"{origin} is a stock Ultralytics model, which `yolo` runs. Use model=uav-ovd.yaml.")
        for key, value in values.items():
            if key not in types:
                hint = suggest(str(key), types) or " See uav-ovd.yaml for the keys."
                raise BadFileError(f"{origin}: '{key}' is not a key of a model YAML.{hint}")
            if not _is_a(value, types[key]):
                raise BadFileError(f"{origin}: `{key}: {value}` is invalid. See uav-ovd.yaml for what it takes.")
        if missing := [field.name for field in fields(cls) if field.name not in values]:
            raise BadFileError(f"{origin} does not set `{missing[0]}`. Start the file with `extends: uav-ovd.yaml`.")
        checked: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
        config = cls(**checked)
        for holds, rule in config._rules():
            if not holds:
                raise BadFileError(f"{origin}: {rule}.")
        return config

    def _rules(self) -> list[tuple[bool, str]]:
        sizes = (self.width, self.heads, self.trunk_width, self.points, self.queries, self.new_word_queries)
        uses_text = self.alignment or self.fusion or self.class_extension
        return [
            (min(sizes) > 0 and self.tile_px >= 64, "sizes and counts must be positive, and `tile_px` at least 64"),
            (self.width % max(4, 4 * self.heads) == 0, "`width` must be a multiple of four times `heads`"),
            (len(self.trunk_blocks) == 4, "`trunk_blocks` must list four stages"),
            (len(self.decoder_schedule) == 3 and any(self.decoder_schedule), "`decoder_schedule` needs three counts"),
            (self.text or not uses_text, "`alignment`, `fusion` and `class_extension` need `text: true`"),
            (bool(self.templates) and all("{}" in t for t in self.templates), "each template needs {} for the name"),
            (set(self.loss_weights) == set(LOSS_TERMS), f"`loss_weights` takes {', '.join(LOSS_TERMS)}"),
        ]

    @property
    def text_encoder(self) -> TextEncoder | None:
        return TextEncoder(self.clip, self.templates, self.generic_words) if self.text else None


def _with_bases(path: Path, seen: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in seen:
        raise BadFileError(f"{path} extends itself. Give the file another name than the one that it extends.")
    values = read_yaml(path)
    if "extends" not in values:
        return values
    name = str(values.pop("extends"))
    base_path = path.parent / name if (path.parent / name).is_file() else find_file(name, "cfg", f"{path}: the base")
    base = _with_bases(base_path, (*seen, path.resolve()))
    for key, value in values.items():
        base[key] = base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
    return base


def _is_a(value: Any, kind: Any) -> bool:
    if get_origin(kind) is tuple:
        return isinstance(value, list | tuple) and all(_is_a(item, get_args(kind)[0]) for item in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict) and all(_is_a(item, get_args(kind)[1]) for item in value.values())
    if kind in (int, float):
        return type(value) in (int, kind) and value >= 0
    return kind is Any or isinstance(value, kind)
