"""`synth`: scene after scene, Blender traces the next frame while a thread develops and writes the last."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from ultralytics.utils import LOGGER, TQDM, colorstr

from yolo_uav.geo.camera import Camera
from yolo_uav.synth.rendering.blender import Blender, Passes, find_blender
from yolo_uav.synth.rendering.folder import Folder, Frame
from yolo_uav.synth.rendering.settings import Settings
from yolo_uav.synth.rendering.shading import Shader
from yolo_uav.synth.rendering.user_models import find_models, load_model
from yolo_uav.synth.scenes.flights import PRESETS, plan_arc
from yolo_uav.synth.scenes.grounds import GROUNDS
from yolo_uav.synth.scenes.light import Light
from yolo_uav.synth.scenes.vehicle_parts import Vehicle
from yolo_uav.synth.scenes.world import Imported, World
from yolo_uav.text.names import name_key

WORLD, VIEWS, ARC, GRAIN = range(4)
"""What a random generator is for."""
STILLS_APART_S = 60.0
DEVELOPERS = 4


def generate(args: Any) -> Path:
    """Render the frames that `args.out` lacks, and return its data YAML."""
    out, models = Path(args.out).expanduser().absolute(), find_models(args.models or [])
    settings = Settings.for_args(args, models).continuing(out, keep_scene_frames=not args.scene_frames)
    command, preset = find_blender(args.blender), PRESETS[settings.preset]
    with TemporaryDirectory(prefix="yolo_uav-") as scratch, closing(Blender(command, Path(scratch))) as blender:
        version = blender.ask("start", size_wh=settings.size_wh, samples=settings.samples, threads=joblib.cpu_count())
        classes: dict[str, Vehicle | list[Imported]] = dict(preset.vehicles)
        for name, files in models.items():
            name = next((built_in for built_in in classes if name_key(built_in) == name_key(name)), name)
            classes[name] = [load_model(blender, file) for file in files]
        folder = Folder(out, list(classes))
        settings.save(out)
        data_yaml = folder.describe(preset.nadir, {name: _largest_m(kind) for name, kind in classes.items()})
        LOGGER.info(f"Rendering {args.frames} frames of {'x'.join(map(str, settings.size_wh))} in Blender {version}")
        with TQDM(total=args.frames, desc=settings.preset) as bar, ThreadPoolExecutor(DEVELOPERS) as pool:
            run = Run(settings, classes, blender, folder, pool, bar)
            for scene in range(math.ceil(args.frames / settings.scene_frames)):
                run.complete(scene, settings.frames_of(scene, args.frames))
    if args.frames <= settings.scene_frames and not (out / "images" / "val").exists():
        LOGGER.warning(f"One scene leaves no val split. Training needs frames={settings.scene_frames + 1} or more.")
    LOGGER.info(f"To train on it: yolo_uav train model=uav-yolo-n.yaml data={colorstr('bold', data_yaml)}")
    return data_yaml


def _largest_m(kind: Vehicle | list[Imported]) -> list[float]:
    """A class's length, width and height."""
    shapes = [kind.build(np.random.default_rng(seed)) for seed in range(8)] if isinstance(kind, Vehicle) else kind
    return np.max([shape.size_m for shape in shapes], axis=0).tolist()


class Run:
    def __init__(
        self,
        settings: Settings,
        classes: dict[str, Vehicle | list[Imported]],
        blender: Blender,
        folder: Folder,
        pool: ThreadPoolExecutor,
        bar: TQDM,
    ) -> None:
        self.settings, self.preset, self.classes = settings, PRESETS[settings.preset], classes
        self.blender, self.folder, self.pool, self.bar = blender, folder, pool, bar
        self.views = settings.rng(VIEWS).permutation(self.preset.views).tolist()

    def complete(self, scene: int, frames: list[Frame]) -> None:
        missing, video = [frame for frame in frames if not self.folder.has(frame)], self.folder.video_path(frames[0])
        self.bar.update(len(frames) - len(missing))
        if missing:
            video.unlink(missing_ok=True)
            self._render(scene, missing)
        if self.settings.video and not video.exists():
            whole = self.settings.frames_of(scene, (scene + 1) * self.settings.scene_frames)
            frames = list(takewhile(self.folder.has, whole))
            self.folder.write_video(frames, self.settings.fps, self.settings.size_wh, self.blender.scratch)

    def _render(self, scene: int, frames: list[Frame]) -> None:
        settings, preset, rng = self.settings, self.preset, self.settings.rng(WORLD, scene)
        kind = settings.kind_of(scene)
        world = World(rng, GROUNDS[kind["ground"]], self.classes, preset.half_m, preset.crowding, settings.duration_s)
        light = Light.drawn(rng, kind["light"], max(preset.views)[0])
        origin_deg = rng.uniform(-55, 55), rng.uniform(-179, 179)
        shader, class_ids = Shader(rng, world, light), [vehicle.class_id or 0 for vehicle in world.vehicles]
        self.blender.build(world, light)

        def develop(frame: Frame, path: Path, camera: Camera, time_s: float, flight: dict[str, float]) -> None:
            passes = Passes.read(path)
            path.unlink()
            photo = shader.photo(settings.rng(GRAIN, scene, frame.number), passes, camera, time_s)
            self.folder.write(frame, photo, passes, camera, class_ids, {"scene": kind, "flight": flight})

        waiting: deque[Future[None]] = deque()
        for frame in frames:
            number = scene if settings.video else scene * settings.scene_frames + frame.number
            arc = plan_arc(settings.rng(ARC, number), world, self.views[number % len(self.views)], settings.duration_s)
            time_s = frame.number / settings.fps if settings.video else 0.0
            camera = arc.camera(time_s, settings.size_wh, preset.fov_deg)
            flight = arc.record(time_s, camera, origin_deg)
            if not settings.video:
                flight["time_s"] = frame.number * STILLS_APART_S
            self.blender.render(world, camera, time_s, path := self.blender.scratch / f"{frame.number}.exr")
            waiting.append(self.pool.submit(develop, frame, path, camera, time_s, flight))
            while waiting and (len(waiting) > DEVELOPERS or waiting[0].done() or frame == frames[-1]):
                waiting.popleft().result()
                self.bar.update()
