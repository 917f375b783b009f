"""A model YAML as a checked record. `cfg/uav-ovd.yaml` and `cfg/uav-yolo.yaml` explain each key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, get_args, get_origin, get_type_hints

from yolo_uav.catalogue import find_model, yaml_behind
from yolo_uav.errors import BadFileError, suggest
from yolo_uav.files import read_yaml
from yolo_uav.nn.resnet import LAYOUTS as RESNETS
from yolo_uav.nn.stock.architecture import TEXT_HEADS, architecture_rules, as_our_keys, is_stock
from yolo_uav.text.clip import TextEncoder

LOSS_TERMS = ("cls", "iou", "l1", "wasserstein")
COLOUR, MAX_CHANNELS = {"rgb": 3}, 1024
PLACES = ("cfg", "exist_ok", "model", "name", "project", "resume", "root", "save_dir")
"""Arguments that say where a run reads and writes, which a model from elsewhere must not choose."""
Rules = list[tuple[bool, str]]


@dataclass(frozen=True)
class ModelConfig:
    """The keys that every family has."""

    family: str
    text: bool
    class_extension: bool
    clip: str
    templates: tuple[str, ...]
    generic_words: tuple[str, ...]
    prompt_slots: int
    tile_px: int
    iou: float
    rare_class_sampling: float
    loss_weights: dict[str, float]
    train: dict[str, Any]
    inputs: dict[str, int] = field(default_factory=COLOUR.copy, kw_only=True)
    """Each modality's channels. Training sets them from the data."""
    per_modality: bool = field(default=False, kw_only=True)
    prototypes: int = field(default=0, kw_only=True)

    @classmethod
    def from_yaml(cls, name: str | Path) -> ModelConfig:
        """Read a model YAML, ours or Ultralytics', on top of the one that it `extends`."""
        path = find_model(name)
        return cls.from_dict(with_bases(path), path)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], origin: Path) -> ModelConfig:
        """Check plain data that came from the file `origin`."""
        kind = FAMILIES.get(str(values.get("family")))
        if kind is None:
            raise BadFileError(f"{origin} is no model YAML. Start one with `extends: uav-ovd.yaml`, or another model.")
        return checked_config(kind, values, origin)

    def rules(self) -> Rules:
        """What must hold, and what to say if it does not."""
        return [
            (self.tile_px >= 64, "`tile_px` must be at least 64"),
            (0 < sum(self.inputs.values()) <= MAX_CHANNELS, f"the modalities may have up to {MAX_CHANNELS} channels"),
            (self.family == "yolo" or not self.per_modality, "`per_modality` is for uav-yolo"),
            (self.family == "yolo" or not self.prototypes, "`prototypes` is for uav-yolo"),
            (self.text or not self.class_extension, "`class_extension` needs text"),
            (bool(self.templates) and all("{}" in t for t in self.templates), "each template needs {} for the name"),
        ]

    def _weighs(self, *terms: str) -> tuple[bool, str]:
        return set(self.loss_weights) == set(terms), f"`loss_weights` takes {', '.join(terms)}"

    def for_colour(self) -> Self:
        """The same network behind one trunk for ordinary images, which is what public weights are for."""
        return replace(self, inputs=dict(COLOUR), per_modality=False)

    @property
    def text_encoder(self) -> TextEncoder | None:
        return TextEncoder(self.clip, self.templates, self.generic_words) if self.text else None

    @property
    def naming_encoder(self) -> TextEncoder | None:
        """The CLIP that finds new words among a proposer's boxes. Without one, the network scores them itself."""
        return None


@dataclass(frozen=True)
class RegionConfig(ModelConfig):
    """The keys of the head that UAV-OVD and uav-yolo share."""

    alignment: bool
    width: int
    namer: str = field(default="", kw_only=True)
    namer_px: int = field(default=160, kw_only=True)

    @property
    def naming_encoder(self) -> TextEncoder | None:
        return TextEncoder(self.namer, self.templates, (), self.namer_px) if self.text and self.namer else None

    def rules(self) -> Rules:
        return [
            *super().rules(),
            (self.width > 4, "`width` must be over 4"),
            (32 <= self.namer_px <= 1024, "`namer_px` must be from 32 to 1024"),
            (self.text or not self.alignment, "`alignment` needs text"),
        ]


@dataclass(frozen=True)
class DetrConfig(RegionConfig):
    fusion: bool
    trunk_blocks: tuple[int, ...]
    trunk_width: int
    heads: int
    feedforward: int
    encoder_expansion: float
    encoder_depth: int
    decoder_schedule: tuple[int, ...]
    points: int
    queries: int
    new_word_queries: int
    denoising_queries: int

    @property
    def strides(self) -> tuple[int, ...]:
        return (8, 16, 32)

    def rules(self) -> Rules:
        sizes = (self.heads, self.trunk_width, self.points, self.queries, self.new_word_queries)
        return [
            *super().rules(),
            (min(sizes) > 0, "sizes and counts must be positive"),
            (self.width % max(4, 4 * self.heads) == 0, "`width` must be a multiple of four times `heads`"),
            (len(self.trunk_blocks) == 4, "`trunk_blocks` must list four stages"),
            (len(self.decoder_schedule) == 3 and any(self.decoder_schedule), "`decoder_schedule` needs three counts"),
            (self.text or not self.fusion, "`fusion` needs text"),
            self._weighs(*LOSS_TERMS, "dense"),
        ]


@dataclass(frozen=True)
class YoloConfig(RegionConfig):
    trunk: str
    trunk_weights: str
    trunk_stride: int
    strides: tuple[int, ...]
    depth: int

    def rules(self) -> Rules:
        levels = ((4, 8, 16), (4, 8, 16, 32), (8, 16), (8, 16, 32))
        return [
            *super().rules(),
            (self.trunk in RESNETS, f"`trunk` must be one of {', '.join(RESNETS)}"),
            (self.strides in levels, "`strides` must double from 4 or 8 up to 16 or 32"),
            (self.trunk_stride in self.strides, "`trunk_stride` must be one of `strides`"),
            self._weighs(*LOSS_TERMS, *["mask"] * bool(self.prototypes)),
        ]


@dataclass(frozen=True)
class FrcnnConfig(ModelConfig):
    backbone: str
    se: bool
    downsample: bool
    anchors: Any
    """`square` or `auto` until training has seen the boxes, and then their `sizes` and `ratios`."""
    pool_cells: int
    head_convs: int
    head_width: int
    # It has no text.
    text: bool = field(default=False, kw_only=True)
    class_extension: bool = field(default=False, kw_only=True)
    clip: str = field(default="", kw_only=True)
    templates: tuple[str, ...] = field(default=("{}",), kw_only=True)
    generic_words: tuple[str, ...] = field(default=(), kw_only=True)
    prompt_slots: int = field(default=0, kw_only=True)

    @property
    def anchor_shapes(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        fixed = {"sizes": [32], "ratios": [1]} if isinstance(self.anchors, str) else self.anchors
        return tuple(fixed["sizes"]), tuple(fixed["ratios"])

    def rules(self) -> Rules:
        listed = _is_a(self.anchors, dict[str, tuple[float, ...]]) and set(self.anchors) == {"sizes", "ratios"}
        listed = listed and all(0 < len(values) <= 9 and min(values) > 0 for values in self.anchors.values())
        return [
            *super().rules(),
            (not self.text, "this family has no text"),
            (self.backbone in ("r4", "r5", "r7", "vgg16"), "`backbone` must be r4, r5, r7 or vgg16"),
            (listed or self.anchors in ("square", "auto"), "`anchors` must be square, auto, or `sizes` and `ratios`"),
            (min(self.pool_cells, self.head_width) > 0, "sizes and counts must be positive"),
            self._weighs("object", "rpn_box", "cls", "box"),
        ]


@dataclass(frozen=True)
class StockConfig(ModelConfig):
    architecture: dict[str, Any]
    """Ultralytics' model YAML."""

    @property
    def rows(self) -> list[Any]:
        return [*self.architecture["backbone"], *self.architecture["head"]]

    @property
    def head(self) -> str:
        return self.rows[-1][2]

    @property
    def text_width(self) -> int:
        """The head's second argument, with Ultralytics' default."""
        return [*self.rows[-1][3], 512][1] if self.text else 1

    def rules(self) -> Rules:
        rules = [*super().rules(), self._weighs(*LOSS_TERMS), *architecture_rules(self.architecture)]
        if all(holds for holds, _ in rules):
            rules.append((self.text == (self.head in TEXT_HEADS), "`text` follows from the head. Leave it out"))
        return rules


FAMILIES: dict[str, type[ModelConfig]] = {
    "detr": DetrConfig,
    "yolo": YoloConfig,
    "frcnn": FrcnnConfig,
    "stock": StockConfig,
}


def checked_config(kind: type[Any], values: Mapping[str, Any], origin: Path) -> Any:
    """`kind` is a dataclass with `rules` and a `train` recipe."""
    types = get_type_hints(kind)
    for key, value in values.items():
        if key not in types:
            hint = suggest(str(key), types) or f" Its keys are {', '.join(types)}."
            raise BadFileError(f"{origin}: '{key}' is not a key of this model.{hint}")
        if not _is_a(value, types[key]):
            raise BadFileError(f"{origin}: `{key}: {value}` is invalid. See the shipped YAML for what it takes.")
    needed = (key.name for key in fields(kind) if key.default is MISSING and key.default_factory is MISSING)
    if missing := [name for name in needed if name not in values]:
        raise BadFileError(f"{origin} does not set `{missing[0]}`. Add it, or `extends:` with a shipped model.")
    checked: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
    config = kind(**checked)
    recipe = not set(config.train) & set(PLACES), "`train` may not name files or folders. Give those as arguments"
    for holds, rule in (*config.rules(), recipe):
        if not holds:
            raise BadFileError(f"{origin}: {rule}.")
    return config


def with_bases(path: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A model YAML's keys, on top of those of the YAML that it `extends`."""
    if path.resolve() in seen:
        raise BadFileError(f"{path} extends itself. Give the file another name than the one that it extends.")
    values = read_yaml(yaml_behind(path))
    if is_stock(values):
        return as_our_keys(values, path)
    if "extends" not in values:
        return values
    name = str(values.pop("extends"))
    beside = path.parent / name
    base_path = beside if yaml_behind(beside).is_file() else find_model(name, f"{path}: the base")
    base = with_bases(base_path, (*seen, path.resolve()))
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
