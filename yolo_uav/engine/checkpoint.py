"""The checkpoint format: tensors and plain data under a version number. docs/architecture.md lists the keys."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from yolo_uav import __version__
from yolo_uav.data.scaling import Scaling
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.engine.stock_files import network_of, pickled_model, restricted_load
from yolo_uav.errors import BadFileError, YOLOUAVError, one_line
from yolo_uav.files import write_bytes
from yolo_uav.inference.novelty import UNCALIBRATED, Calibration
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.families import build_network
from yolo_uav.text.names import name_key
from yolo_uav.text.vocabulary import Vocabulary

FORMAT, FORMAT_VERSION = "yolo_uav", 1
HEADER = {"format": FORMAT, "format_version": FORMAT_VERSION, "yolo_uav_version": __version__}
STOCK_SCALING = Scaling(large_px=16, whole_factor=8.0)
"""A stock model was trained on whole images at one size, so nearly all that it finds in the whole view counts."""


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A network and all that is needed to use it, with no other file and no download."""

    network: Detector
    scaling: Scaling = field(default_factory=Scaling)
    trained_on: tuple[str, ...] = ()
    """Every class name and synonym that these weights or their ancestors were trained on."""
    holdout: tuple[str, ...] = ()
    train_args: dict[str, Any] = field(default_factory=dict)
    train_metrics: dict[str, float] = field(default_factory=dict)
    training: dict[str, Any] | None = None
    """What an unfinished run needs to resume."""
    calibration: Calibration = UNCALIBRATED
    sensors: Sensors = PLAIN

    @classmethod
    def untrained(cls, config: ModelConfig) -> Checkpoint:
        """A model with random weights that knows no class."""
        return cls(build_network(config, Vocabulary((), torch.zeros(0, 1))))

    def has_seen(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.trained_on) or bool(self.network.vocabulary.find(name))

    def save(self, *paths: Path) -> None:
        """Write each of `paths` in one step, so that a crash or a full disk leaves the file that was there."""
        write_checkpoint(self.network.state_dict(), self.facts(), *paths)

    def facts(self) -> dict[str, Any]:
        """All but the weights."""
        vocabulary = self.network.vocabulary
        return {
            "config": asdict(self.network.config),
            "vocabulary": {part.name: getattr(vocabulary, part.name) for part in fields(vocabulary)},
            "scaling": asdict(self.scaling),
            "trained_on": self.trained_on,
            "holdout": self.holdout,
            "train_args": self.train_args,
            "train_metrics": self.train_metrics,
            "training": self.training,
            "calibration": vars(self.calibration) if self.calibration.limits else None,
            "sensors": self.sensors.facts(),
        }

    @classmethod
    def with_facts(cls, network: Detector, facts: Mapping[str, Any]) -> Checkpoint:
        """`network` has the `config` and `vocabulary` of the facts."""
        kept = {key: facts[key] for key in ("trained_on", "holdout", "train_args", "train_metrics", "training")}
        calibration = Calibration(**facts["calibration"]) if facts.get("calibration") else UNCALIBRATED
        sensors = Sensors.from_facts(facts.get("sensors"))
        if sensors.channels != network.config.inputs:
            raise TypeError("its sensors do not fit its inputs")
        return cls(network.eval(), Scaling(**facts["scaling"]), **kept, calibration=calibration, sensors=sensors)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        """Open a checkpoint of ours or of stock Ultralytics without running any code from it."""
        return cls.from_content(read_weights_file(path), path)

    @classmethod
    def from_content(cls, content: Any, path: Path) -> Checkpoint:
        if not is_checkpoint(content):
            raise BadFileError(
                f"{path} is not a checkpoint of yolo_uav or Ultralytics. Give a best.pt or last.pt that training "
                "wrote, or a model YAML such as uav-ovd.yaml."
            )
        try:
            return cls._ours(content, path) if content.get("format") == FORMAT else cls._stock(content, path)
        except (KeyError, TypeError, AttributeError, IndexError, RuntimeError) as error:
            raise BadFileError(f"{path} is a damaged checkpoint ({one_line(error)[:120]}). Use another copy.") from None

    @classmethod
    def _ours(cls, content: dict[str, Any], path: Path) -> Checkpoint:
        check_version(content, path)
        config = ModelConfig.from_dict(content["config"], path)
        with torch.device("meta"):  # No time is spent on random weights, and no memory on a false `config`.
            network = build_network(config, Vocabulary(**content["vocabulary"]))
        network.load_state_dict(weights_of(content), assign=True)
        return cls.with_facts(network, content)

    @classmethod
    def _stock(cls, content: dict[str, Any], path: Path) -> Checkpoint:
        """It does not say how large its objects were, so it sees images both at their own scale and whole."""
        network, names = network_of(pickled_model(content), content.get("train_args") or {}, path)
        return cls(network, STOCK_SCALING, trained_on=names)


def write_checkpoint(weights: Mapping[str, Tensor], content: dict[str, Any], *paths: Path) -> None:
    """For a model of any task. `content` has at least `config`, `train_args`, `train_metrics` and `training`."""
    if content["training"] is None:
        weights = halved(weights)
    if not all(value.isfinite().all() for value in weights.values()):
        raise YOLOUAVError(f"Training diverged, so {paths[0]} was not overwritten. Start again with a lower lr0=.")
    whole = HEADER | content | {key: _plain(content[key]) for key in ("train_args", "train_metrics")}
    buffer = io.BytesIO()
    torch.save(whole | {"weights": {key: value.cpu().contiguous() for key, value in weights.items()}}, buffer)
    for path in paths:
        write_bytes(path, buffer.getbuffer())


def halved(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """As a finished run's file holds them. Vectors hold variances, which need float32's range."""
    return {key: value.half() if value.ndim > 1 else value for key, value in weights.items()}


def check_version(content: dict[str, Any], path: Path) -> None:
    if (version := content.get("format_version")) != FORMAT_VERSION:
        raise BadFileError(f"{path} has checkpoint format {version}. Upgrade yolo_uav to open it.")


def weights_of(content: dict[str, Any]) -> dict[str, Tensor]:
    return {key: value.float() if value.is_floating_point() else value for key, value in content["weights"].items()}


def is_checkpoint(content: Any) -> bool:
    return isinstance(content, dict) and (content.get("format") == FORMAT or pickled_model(content) is not None)


def read_weights_file(path: Path) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return load_file(path) if path.suffix.lower() == ".safetensors" else restricted_load(path)
    except Exception as error:  # What torch raises depends on which bytes it stumbles over.
        if foreign := re.search(r"(?:GLOBAL|No module named|unrecognized function) '?([\w.]+)", str(error)):
            raise BadFileError(
                f"{path} holds code ({foreign[1]}), which is not run. If it is an Ultralytics checkpoint "
                "that you trust, open it with `YOLO` and `save` it again."
            ) from None
        raise BadFileError(f"{path} is not a checkpoint, or is cut off. Give a whole best.pt or last.pt.") from None


def _plain(value: Any) -> Any:
    """Arguments may hold paths, devices and NumPy numbers, which the restricted loader would refuse."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if value is None or type(value) in (bool, int, float, str) else str(value)
