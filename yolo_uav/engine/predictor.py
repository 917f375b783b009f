"""`predict`: our pipeline inside Ultralytics' loop, which brings its sources, `Results` and saved files."""

import re
from collections.abc import Iterator
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from torch import Tensor
from ultralytics.data.build import load_inference_source
from ultralytics.data.loaders import LoadImagesAndVideos
from ultralytics.engine.predictor import BasePredictor
from ultralytics.engine.results import Results
from ultralytics.utils import LOGGER
from ultralytics.utils.files import increment_path

from yolo_uav.data.imagery import ANY_DEPTH_BGR, read_image, to_8_bit
from yolo_uav.data.subsets import find_classes
from yolo_uav.engine.callbacks import Callbacks, drop_analytics
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.heat_maps import FAINTEST, save_heat_maps
from yolo_uav.engine.result_files import Submission
from yolo_uav.engine.results import OpenSetResults
from yolo_uav.engine.runtime import Runtime
from yolo_uav.errors import ArgumentError, MissingFileError, UnreadableImagesError, one_line
from yolo_uav.inference.pipeline import Prepared
from yolo_uav.records import UNKNOWN

HEADLESS = (
    "show= needs OpenCV's windows, but the headless OpenCV that Albumentations brings has taken its place. "
    "Run: pip install --force-reinstall --no-deps opencv-python"
)


class _Files(LoadImagesAndVideos):
    """Ultralytics' loader, keeping the depth of 16-bit images and the names of the files that it cannot decode."""

    def __init__(self, path: str, batch: int, vid_stride: int, unreadable: list[str]) -> None:
        super().__init__(path, batch, vid_stride)
        self.cv2_flag, self.unreadable = ANY_DEPTH_BGR, unreadable

    def _append_image(self, paths: list[str], imgs: list[Any], info: list[str], path: str, im0: Any, idx: int) -> None:
        if im0 is None:
            self.unreadable.append(path)
        else:
            super()._append_image(paths, imgs, info, path, to_8_bit(im0), idx)


class _Batch(list[Prepared]):
    @property
    def shape(self) -> tuple[int, ...]:
        """What Ultralytics logs as the input's shape."""
        return (len(self), 3, *self[0].pixels.shape[:2])


class UAVPredictor(BasePredictor):
    """Serves one call, so that a lazy stream keeps its prompts and options whatever is called after it."""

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
        pipeline = partial(runtime.pipeline, prompts, checkpoint.scaling, calibration=checkpoint.calibration)
        self.pipeline = pipeline(args, wanted or None)
        faint = copy(args)
        faint.conf, faint.max_det = min(args.conf, FAINTEST), 1 << 30
        faint.agnostic_nms = faint.single_cls = False
        self.faint_pipeline = pipeline(faint, wanted or None) if args.visualize else None
        self.shown = {place: self.names[place] for place in wanted or self.names}
        self.unreadable: list[str] = []
        self.submission = Submission(prompts.names) if args.save_visdrone else None
        if args.show and re.search(r"GUI:\s+NONE", cv2.getBuildInformation()):
            LOGGER.warning(HEADLESS)

    def results_of(self, source: Any) -> Iterator[Results]:
        """Open the source now, so that a wrong one fails here, and yield its results when they are asked for."""
        try:
            self.dataset = self._open(source)
        except (FileNotFoundError, ConnectionError) as error:
            cause = one_line(error).split(". Supported formats")[0]
            raise MissingFileError(f"source: {cause}. Give an image, a video, a folder of them or a stream.") from None
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"source: {one_line(error)}") from None
        return self._stream(source)

    def _open(self, source: Any) -> Any:
        if isinstance(source, list | tuple):
            dataset = load_inference_source([_in_memory(item) for item in source])
            dataset.paths = [str(s) if _is_path(s) else name for s, name in zip(source, dataset.paths, strict=True)]
            return dataset
        dataset = load_inference_source(
            source if _is_path(source) else _in_memory(source),
            self.args.batch,
            self.args.vid_stride,
            self.args.stream_buffer,
        )
        if not isinstance(dataset, LoadImagesAndVideos) or not _is_path(source):
            return dataset
        dataset.close()
        files = _Files(str(source), self.args.batch, self.args.vid_stride, self.unreadable)
        files.source_type = dataset.source_type
        return files

    def _stream(self, source: Any) -> Iterator[Results]:
        if self.args.verbose:
            LOGGER.info(f"Predicting in {self.model.hardware}: {self.pipeline}")
        yield from self.stream_inference(source)
        if self.unreadable:
            raise UnreadableImagesError(self.unreadable)

    def setup_source(self, source: Any) -> None:
        self.source_type = self.dataset.source_type

    def preprocess(self, im: Any) -> _Batch:
        if isinstance(im, Tensor):  # (B, 3, H, W) RGB in [0, 1]
            im = list((im * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).flip(-1).cpu().contiguous().numpy())
        self.originals = im
        return _Batch(map(self.pipeline.prepare, im))

    def inference(self, im: _Batch) -> list[list[Tensor]]:
        return self.pipeline.infer(im)

    def postprocess(self, preds: list[list[Tensor]], img: _Batch, orig_imgs: Any) -> list[Results]:
        kind = OpenSetResults if self.args.unknown else Results
        results = [
            kind(original, path, self.names, self.pipeline.finish(prepared, found))
            for original, path, prepared, found in zip(self.originals, self.batch[0], img, preds, strict=True)
        ]
        if self.submission:
            for result in results:
                self.submission.write(self.save_dir / "visdrone", result)
        if self.faint_pipeline:
            for result, text in zip(results, self.batch[2], strict=True):
                self._save_heat_maps(result, self.faint_pipeline(result.orig_img), text)
        return results

    def _save_heat_maps(self, result: Results, rows: Tensor, logged: str) -> None:
        frame = "".join(f"_{number}" for number in re.findall(r"\(frame (\d+)/", logged)[:1])
        path = increment_path(self.save_dir / f"{Path(result.path).stem}{frame}_cam.jpg")
        save_heat_maps(path, result.orig_img, rows[:, :6].numpy(), self.shown)
        if self.args.verbose:
            LOGGER.info(f"Saved {path}")


def _is_path(source: Any) -> bool:
    return isinstance(source, str | Path) and "://" not in str(source)


def _in_memory(source: Any) -> Any:
    """Bring one image to 8 bits before Ultralytics does, which would keep only the high byte."""
    if _is_path(source):
        if not Path(source).is_file():
            raise FileNotFoundError(f"{source} is not a file")
        return read_image(Path(source))
    if isinstance(source, Image.Image) and source.mode[0] in "IF":
        return to_8_bit(np.asarray(source))
    return to_8_bit(source) if isinstance(source, np.ndarray) else source
