"""A network made ready for inference, and the pipeline that a set of arguments asks for."""

from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from yolo_uav.data.scaling import Scaling
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.engine.calibration import check_open_set
from yolo_uav.engine.hardware import DTYPES, Hardware
from yolo_uav.engine.lanes import in_lanes
from yolo_uav.errors import ArgumentError
from yolo_uav.inference.naming import Naming
from yolo_uav.inference.new_words import KNOWN, NewWordPipeline, Proposals
from yolo_uav.inference.novelty import UNCALIBRATED, Calibration, limit_of
from yolo_uav.inference.pipeline import AUTO_TILE_SLACK, Batching, Pipeline, Tiling
from yolo_uav.inference.selection import Selection
from yolo_uav.inference.unknowns import EvidenceSelection, OpenSelection
from yolo_uav.nn.clip_images import ImageEncoder
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.fused import fuse
from yolo_uav.records import Detections
from yolo_uav.text.vocabulary import Prompts

CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 512 * 512, 8 * 800 * 800
"""On a CPU a batch saves only Python's time, and a larger one falls out of the cache."""


@torch.inference_mode(False)
@torch.no_grad()
def for_inference(network: Detector, hardware: Hardware) -> Detector:
    """A copy with its norms folded away, and its weights already in the precision that they run in."""
    network = deepcopy(network).float().eval()
    network.prepare_for_inference(DTYPES[hardware.precision])
    hardware.place(network.requires_grad_(False))
    return network


class Runtime:
    """Runs a copy of a network, in the form that is fastest on the hardware."""

    # What Ultralytics' prediction loop asks of its `AutoBackend`.
    format, end2end, prefetch = "yolo_uav", False, True

    def __init__(self, network: Detector, hardware: Hardware) -> None:
        self.hardware, self.stride = hardware, network.stride
        self.network = for_inference(network, hardware)
        if hardware.is_cpu and hardware.precision == "fp32" and torch.backends.mkldnn.is_available():
            fuse(self.network)

    @property
    def _batching(self) -> Batching:
        if self.hardware.is_cpu:
            return Batching(CPU_BATCH_PIXELS, self.network.fixed_batch, in_lanes)
        return Batching(GPU_BATCH_PIXELS, self.network.fixed_batch)

    def warmup(self, im: Any) -> None:
        """Nothing: a pass on blank input would only delay the first result."""

    @torch.inference_mode()
    def detect(self, images: Tensor, prompts: Prompts, conf: float) -> list[Detections]:
        with self.hardware.autocast():
            return self.network.detect(self.hardware.network_input(images), prompts, conf=conf)

    @torch.inference_mode()
    def examine(self, images: Tensor, prompts: Prompts, conf: float) -> list[Detections]:
        with self.hardware.autocast():
            return self.network.examine(self.hardware.network_input(images), prompts, conf)

    @torch.inference_mode()
    def find_objects(self, images: Tensor) -> list[Detections]:
        with self.hardware.autocast():
            return self.network.find_objects(self.hardware.network_input(images))

    @cached_property
    def _image_encoder(self) -> ImageEncoder:
        text = self.network.config.naming_encoder
        assert text and text.image_px
        return ImageEncoder(text.clip, text.image_px, DTYPES[self.hardware.precision]).to(self.hardware.device)

    @torch.inference_mode()
    def embed(self, crops: NDArray[np.uint8]) -> Tensor:
        return self._image_encoder(self.hardware.network_input(torch.from_numpy(crops))).cpu()

    def pipeline(
        self,
        prompts: Prompts,
        scaling: Scaling,
        args: Any,
        classes: tuple[int, ...] | None = None,
        calibration: Calibration = UNCALIBRATED,
        sensors: Sensors = PLAIN,
    ) -> Pipeline:
        """`scaling`, `calibration` and `sensors` are the checkpoint's. `args` may override the first."""
        scaling = scaling.overridden(args.imgsz, args.gsd)
        tile = scaling.long_side_px is None if args.tile is None else True if args.tile == "auto" else args.tile
        agnostic = args.agnostic_nms or args.single_cls
        fast = Pipeline(
            detect=partial(self.detect, prompts=prompts, conf=args.conf),
            stride=self.stride,
            batching=self._batching,
            scaling=scaling,
            tiling=Tiling(
                tile, self.network.config.tile_px, args.overlap, 1 if self.network.fixed_input else AUTO_TILE_SLACK
            ),
            selection=Selection(args.conf, args.iou, args.max_det, agnostic, classes, prompts.narrower),
            sensors=sensors,
        )
        if args.unknown:  # A word that `classes` leaves out must still name its objects, or they would be unknown.
            fast, classes = self._with_unknowns(fast, prompts, args.unknown, calibration), None
        places = tuple(place for place in prompts.new_places if classes is None or place in classes)
        return self._with_new_words(fast, prompts, places) if places and self.network.config.naming_encoder else fast

    def with_evidence(self, plain: Pipeline, prompts: Prompts) -> Pipeline:
        """A pipeline that says what each object is like, and does not judge it."""
        asked = {class_id for found in prompts.classes for class_id in found}
        prompted = tuple(class_id in asked for class_id in self.network.names)
        selection = EvidenceSelection(**vars(plain.selection), prompted=prompted, prompts=len(prompts.names))
        return replace(plain, detect=partial(self.examine, prompts=prompts, conf=selection.conf), selection=selection)

    def _with_unknowns(self, plain: Pipeline, prompts: Prompts, score: str, calibration: Calibration) -> Pipeline:
        check_open_set(prompts.names)
        if not (limit := limit_of(score, calibration)) or not self.network.names:
            remedy = "Run `yolo_uav calibrate model=... data=...` once, on labelled images of its classes"
            raise ArgumentError(f"This model has no threshold for unknowns. {remedy}, and use the file that it writes.")
        pipeline = self.with_evidence(plain, prompts)
        judged = OpenSelection(
            **vars(pipeline.selection),
            score=score,
            calibration=calibration,
            limit=limit,
            new_places=tuple(prompts.new_places),
        )
        return replace(pipeline, selection=judged)

    def _with_new_words(self, fast: Pipeline, prompts: Prompts, places: tuple[int, ...]) -> NewWordPipeline:
        text, trained = self.network.config.naming_encoder, self.network.resolve(None)
        assert text and text.image_px
        known = replace(fast, detect=partial(self.detect, prompts=trained, conf=KNOWN.conf))
        return NewWordPipeline(
            **vars(fast),
            proposals=Proposals.like(known, self.find_objects),
            embed=self.embed,
            crop_px=text.image_px,
            naming=Naming.of([prompts.names[place] for place in places], trained.names, text),
            places=places,
            needs_fast=any(
                (*prompts.classes, isinstance(fast.selection, OpenSelection), self.network.config.prototypes)
            ),
        )
