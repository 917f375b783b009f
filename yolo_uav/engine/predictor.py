"""`predict` and `track`: our sources and pipeline inside Ultralytics' loop, which brings its callbacks and timing."""

import math
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.engine.predictor import BasePredictor
from ultralytics.engine.results import Results
from ultralytics.utils import LOGGER, TQDM
from ultralytics.utils.files import increment_path

from yolo_uav.data.imagery import LARGE_PIXELS
from yolo_uav.data.rasters import Mosaic
from yolo_uav.data.scaling import Flight, scaled_size
from yolo_uav.data.sensors import Sensors, side_by_side
from yolo_uav.data.subsets import find_classes
from yolo_uav.engine.callbacks import Callbacks, drop_analytics
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.heat_maps import FAINTEST, save_heat_maps
from yolo_uav.engine.masks import BoxMasks
from yolo_uav.engine.origins import Origin
from yolo_uav.engine.outputs import Outputs
from yolo_uav.engine.runtime import Runtime
from yolo_uav.engine.sources import Frame, Source, Stems
from yolo_uav.engine.submissions import Submission
from yolo_uav.errors import ArgumentError, UnreadableImagesError
from yolo_uav.inference.pipeline import Prepared
from yolo_uav.inference.windows import Found, Search, Windows, without_blank_tiles
from yolo_uav.records import UNKNOWN

if TYPE_CHECKING:
    from yolo_uav.engine.tracking import Tracking

HEADLESS = (
    "show= needs OpenCV's windows, but the headless OpenCV that Albumentations brings has taken its place. "
    "Run: pip install --force-reinstall --no-deps opencv-python"
)


class _Batch(list[Prepared | None]):
    """None stands for a large image, whose windows are prepared one at a time."""

    shape: tuple[int, ...]
    """What Ultralytics logs as the input's shape."""


class UAVPredictor(BasePredictor):
    """Serves one call, so that a lazy stream keeps its prompts and options whatever is called after it."""

    dataset: Source
    save_dir: Path

    def __init__(self, runtime: Runtime, checkpoint: Checkpoint, args: Any, callbacks: Callbacks) -> None:
        super().__init__(args, _callbacks=callbacks)
        drop_analytics(self.callbacks)
        self.model, self.device = runtime, runtime.hardware.device
        prompts = runtime.network.resolve(args.prompts)
        if not prompts.names:
            raise ArgumentError("This model has no classes of its own. Give prompts=, such as prompts=car,boat.")
        names = (*prompts.names, UNKNOWN) if args.unknown else prompts.names
        self.names = dict(enumerate(names))
        wanted = args.classes and tuple(map(names.index, find_classes(args.classes, names, "classes")))
        self.sensors = _sensors_for(checkpoint.sensors, args)
        self.pipeline_for = partial(
            runtime.pipeline, prompts, classes=wanted or None, calibration=checkpoint.calibration, sensors=self.sensors
        )
        self.pipeline = self.pipeline_for(checkpoint.scaling, args)
        faint = _changed(args, conf=min(args.conf, FAINTEST), max_det=1 << 30, agnostic_nms=False, single_cls=False)
        self.faint_pipeline = self.pipeline_for(checkpoint.scaling, faint) if args.visualize else None
        self.shown = {place: self.names[place] for place in wanted or self.names}
        self.outputs = Outputs(args, self.names)
        self.submission = Submission(prompts.names) if args.save_visdrone else None
        self.stems = Stems()
        self.tracking: Tracking | None = None
        if args.mode == "track":
            from yolo_uav.engine import tracking

            self.tracking = tracking.Tracking(args.tracker, self.device)
        if args.show and re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
            LOGGER.warning(HEADLESS)

    def share_folder(self, previous: "UAVPredictor") -> None:
        """Save where the last call did, without replacing what it saved for other files."""
        self.save_dir, self.stems = Path(self.args.get("save_dir") or previous.save_dir), previous.stems

    def go_on_from(self, previous: "UAVPredictor") -> None:
        if self.tracking and previous.tracking:
            self.tracking.go_on_from(previous.tracking)

    @property
    def counts(self) -> dict[str, int]:
        """How many distinct objects of each class `track` has met so far, in all its videos."""
        return self.tracking.counts if self.tracking else {}

    def results_of(self, source: Any) -> Iterator[Results]:
        """Open the source now, so that a wrong one fails here, and yield its results when they are asked for."""
        self.dataset = Source(source, self.args, self.sensors)
        return self._stream(source)

    def _stream(self, source: Any) -> Iterator[Results]:
        if self.args.verbose:
            LOGGER.info(f"Predicting in {self.model.hardware}: {self.pipeline}")
        try:
            yield from self.stream_inference(source)
        finally:
            self.outputs.close()
            if self.tracking and self.args.verbose:
                LOGGER.info(str(self.tracking))
        if self.dataset.faults:
            raise UnreadableImagesError(self.dataset.faults)

    def setup_source(self, source: Any) -> None:
        self.source_type = self.dataset.source_type

    def preprocess(self, im: Any) -> _Batch:
        frames = self.dataset.frames
        self.origins = [self.outputs.origin(f.path, f.size_wh, f.number, f.time_s, on_disk=f.on_disk) for f in frames]
        batch = _Batch(map(self._prepared, frames, self.origins))
        batch.shape = (
            len(batch),
            sum(self.sensors.channels.values()),
            *(batch[0].pixels if batch[0] else frames[0].image).shape[:2],
        )
        return batch

    def _flight(self, origin: Origin) -> Flight | None:
        return origin.flight if self.pipeline.scaling.working_gsd_m else None

    def _prepared(self, frame: Frame, origin: Origin) -> Prepared | None:
        if isinstance(frame.image, Mosaic) or frame.is_large:
            return None
        return without_blank_tiles(self.pipeline.prepare(frame.image, self._flight(origin)), frame.valid)

    def inference(self, im: _Batch) -> list[list[Tensor] | Search]:
        found = iter(self.pipeline.infer([prepared for prepared in im if prepared]))
        images = zip(im, self.dataset.frames, self.origins, strict=True)
        return [next(found) if prepared else self._search(frame, origin) for prepared, frame, origin in images]

    def _search(self, frame: Frame, origin: Origin) -> Search:
        """A checkpoint's own `imgsz` is for photos: it would shrink an orthomosaic to nothing."""
        args, scaling = self.args, replace(self.pipeline.scaling, long_side_px=self.args.imgsz)
        factor = scaling.factor_for(frame.size_wh, self._flight(origin))
        tile = not args.imgsz if args.tile is None else self.pipeline.tiling.tile
        working_wh = scaled_size(frame.size_wh, factor)
        tile_px = replace(self.pipeline.tiling, tile=tile).side_px(factor, working_wh)
        if tile_px is None and math.prod(working_wh) > LARGE_PIXELS:
            raise ArgumentError(f"{frame.path} is too large for one pass. Give tile=auto, or a smaller imgsz=.")
        windows = Windows.over(frame.image, factor, tile_px, args.overlap, scaling.large_px)
        tile = tile if isinstance(tile, bool) else max(round(tile * windows.shrink), 1)
        pipeline = self.pipeline_for(
            replace(scaling, factor=factor / windows.shrink, long_side_px=None),
            _changed(args, imgsz=None, gsd=None, tile=tile),
        )
        title = f"{Path(frame.path).name}, resized by {factor:.3g}"
        search = windows.search(pipeline, partial(TQDM, desc=title, disable=None if args.verbose else True))
        if search.fault:
            self.dataset.report(frame.path, search.fault)
        if len(search.rows) == args.max_det:
            LOGGER.warning(f"{frame.path} has max_det={args.max_det} objects or more. Raise it to keep the faintest.")
        return search

    def postprocess(self, preds: list[Any], img: _Batch, orig_imgs: Any) -> list[Results]:
        self.stacks = [prepared.source if prepared else own.overview for prepared, own in zip(img, preds, strict=True)]
        return list(map(self._result, self.dataset.frames, self.origins, self.stacks, img, preds))

    def _result(self, frame: Frame, origin: Origin, stack: Any, prepared: Prepared | None, own: Any) -> Results:
        found: Found = Found.of(prepared, own, self.pipeline, frame.valid) if prepared else own
        result = self.outputs.results(self._picture(stack), origin, found.rows)
        if found.masks:
            result.masks = BoxMasks(*found.masks, result.orig_shape)
        if not prepared:
            result.full_image = frame.image if isinstance(frame.image, Mosaic) else self._picture(frame.image)
        if self.submission:
            self.submission.write(self.save_dir / "visdrone", result)
        if self.faint_pipeline:
            self._save_heat_maps(frame, result, self.faint_pipeline(stack, prepared.flight) if prepared else found.rows)
        if self.tracking:
            result = self.tracking.follow(frame, result)
        self.outputs.add(result, self.save_dir)
        return result

    def _picture(self, stack: NDArray[Any]) -> NDArray[np.uint8]:
        return stack if self.sensors.plain else np.require(self.sensors.picture(stack), requirements="W")

    def _save_heat_maps(self, frame: Frame, result: Results, rows: Tensor) -> None:
        path = increment_path(self.save_dir / f"{self.stems.numbered(frame)}_cam.jpg")
        shrunk = rows[:, :6] * torch.tensor([result.orig_img.shape[1] / frame.size_wh[0]] * 4 + [1, 1])
        save_heat_maps(path, result.orig_img, shrunk.numpy(), self.shown)
        if self.args.verbose:
            LOGGER.info(f"Saved {path}")

    def write_results(self, i: int, p: Path, im: _Batch, s: list[str]) -> str:
        frame, result, args = self.dataset.frames[i], self.results[i], self.args
        result.save_dir = str(self.save_dir)
        if args.save_txt:
            self.txt_path = self.save_dir / "labels" / self.stems.numbered(frame)
            (path := Path(f"{self.txt_path}.txt")).unlink(missing_ok=True)
            result.save_txt(path, save_conf=args.save_conf)
        if args.save_crop:
            result.save_crop(self.save_dir / "crops", f"{self.stems.numbered(frame)}.jpg")
        if args.save or args.show:
            plot = partial(result.plot, args.show_conf, args.line_width, boxes=args.show_boxes, labels=args.show_labels)
            self.plotted_img = side_by_side([plot(img=picture) for picture in self.sensors.pictures(self.stacks[i])])
        if args.show:
            self.show(frame.path)
        if args.save:
            self.save_predicted_images(self.save_dir / f"{self.stems.of(frame)}.jpg", (frame.number or 0) + 1)
        return f"{im.shape[2]}x{im.shape[3]} {result.verbose()}{result.speed['inference']:.1f}ms"


def _sensors_for(trained: Sensors, args: Any) -> Sensors:
    """`data=` says how the files of another camera rig are named and aligned."""
    sensors = trained.only(args.modalities)
    if not args.data:
        return sensors
    from yolo_uav.data.spec import load_spec

    spec = load_spec(args.data)
    return sensors.laid_out_as(spec.sensors, spec.yaml_path)


def _changed(args: Any, **changes: Any) -> Any:
    changed = copy(args)
    vars(changed).update(changes)
    return changed
