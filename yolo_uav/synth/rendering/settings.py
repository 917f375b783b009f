"""All that decides what a generated frame shows. It is stored with the dataset, so that a run can be continued."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from yolo_uav.errors import ArgumentError, BadFileError, suggest
from yolo_uav.files import read_json, write_bytes
from yolo_uav.synth.rendering.folder import Frame
from yolo_uav.synth.scenes.flights import ASPECT, PRESETS
from yolo_uav.synth.scenes.grounds import GROUNDS
from yolo_uav.synth.scenes.light import LIGHTS
from yolo_uav.text.names import name_key

FILE = "synth.json"
SCENE_VERSION = 1
"""Raised by any change that gives a seed other scenes, since those must not continue an older run."""
STILLS_PER_SCENE, VIDEO_FRAMES_PER_SCENE = 20, 150
VAL_EVERY = 5
MAX_WIDTH_PX, LONGEST_FLIGHT_S = 7680, 300


@dataclass(frozen=True)
class Settings:
    """Fields have the names of the arguments."""

    preset: str
    seed: int
    imgsz: int
    samples: int
    grounds: list[str]
    light: list[str]
    video: bool
    fps: float
    scene_frames: int
    models: dict[str, list[str]]
    """Each class's files, by name and size."""
    scene_version: int = SCENE_VERSION

    @classmethod
    def for_args(cls, args: Any, models: dict[str, list[Path]]) -> "Settings":
        preset_name = _chosen([args.preset], list(PRESETS), "preset")[0]
        preset = PRESETS[preset_name]
        stills = min(max(args.frames // len(GROUNDS), 1), STILLS_PER_SCENE)
        per_scene = min(math.ceil(args.frames / 2), VIDEO_FRAMES_PER_SCENE) if args.video else stills
        settings = cls(
            preset=preset_name,
            seed=args.seed,
            imgsz=args.imgsz or preset.width_px,
            samples=args.samples,
            grounds=_chosen(args.grounds, list(GROUNDS), "grounds") if args.grounds else list(GROUNDS),
            light=_chosen(args.light, list(LIGHTS), "light") if args.light else list(preset.lights),
            video=args.video,
            fps=args.fps,
            scene_frames=args.scene_frames or per_scene,
            models={name: [f"{f.name} ({f.stat().st_size} bytes)" for f in files] for name, files in models.items()},
        )
        if settings.imgsz > MAX_WIDTH_PX or settings.seed < 0:
            raise ArgumentError(f"synth takes an imgsz= of up to {MAX_WIDTH_PX}, and a seed= of 0 or more.")
        if settings.duration_s > LONGEST_FLIGHT_S:
            raise ArgumentError(f"A flight may last {LONGEST_FLIGHT_S} s. Give a lower scene_frames= or a higher fps=.")
        return settings

    def continuing(self, out: Path, keep_scene_frames: bool) -> "Settings":
        """Check that `out` is new, or is from a run with these settings."""
        if not (out / FILE).exists():
            if out.exists() and (not out.is_dir() or any(not p.name.startswith(".") for p in out.iterdir())):
                raise ArgumentError(f"{out} holds other files. Give a new or empty folder as out=.")
            return self
        if not isinstance(stored := read_json(out / FILE), dict) or not isinstance(stored.get("scene_frames"), int):
            raise BadFileError(f"{out / FILE} is damaged, so that run cannot be continued. Give a new folder as out=.")
        if stored.get("scene_version") != SCENE_VERSION:
            raise ArgumentError(f"{out} is from a release that drew other scenes. Give a new folder as out=.")
        settings = replace(self, scene_frames=stored["scene_frames"]) if keep_scene_frames else self
        for key, value in asdict(settings).items():
            if stored.get(key) != value:
                raise ArgumentError(
                    f"{out} was begun with {key}={stored.get(key)}, not {value}. Give the same, or a new out=."
                )
        return settings

    def save(self, out: Path) -> None:
        write_bytes(out / FILE, json.dumps(asdict(self), indent=1).encode())

    @property
    def size_wh(self) -> tuple[int, int]:
        """Even, as video needs."""
        return 2 * round(self.imgsz / 2), 2 * round(self.imgsz / ASPECT / 2)

    @property
    def duration_s(self) -> float:
        return self.scene_frames / self.fps if self.video else 0.0

    def rng(self, *place: int) -> Generator:
        """Draws for one purpose in one scene or frame, whichever others are drawn."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=place))

    def frames_of(self, scene: int, total: int) -> list[Frame]:
        """The second scene is for validation, and every fifth after it."""
        split, count = "val" if scene % VAL_EVERY == 1 else "train", total - scene * self.scene_frames
        return [Frame(split, f"s{scene:04d}", number) for number in range(min(count, self.scene_frames))]

    def kind_of(self, scene: int) -> dict[str, str]:
        """Grounds and lights take turns, and slip a place now and then so that neither keeps to one split."""
        return {
            key: choices[(scene + scene // math.lcm(len(choices), VAL_EVERY)) % len(choices)]
            for key, choices in (("ground", self.grounds), ("light", self.light))
        }


def _chosen(typed: list[str], choices: list[str], argument: str) -> list[str]:
    by_key = {name_key(choice): choice for choice in choices}
    for word in typed:
        if name_key(word) not in by_key:
            hint = suggest(word, choices) or f" Give one of: {', '.join(choices)}."
            raise ArgumentError(f"{argument}: '{word}' is unknown.{hint}")
    return [by_key[name_key(word)] for word in typed]
