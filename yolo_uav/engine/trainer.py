"""`train` for detectors: their crops, losses, validation and calibration, in the loop that all tasks share."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from ultralytics.utils import DEFAULT_CFG, LOGGER
from ultralytics.utils.metrics import DetMetrics

from yolo_uav import clock
from yolo_uav.data.augment import Augmentation
from yolo_uav.data.crops import CropKey, Crops, collate
from yolo_uav.data.merging import portable_data
from yolo_uav.data.scaling import round_up
from yolo_uav.data.subsets import keep_classes, spread
from yolo_uav.engine.budget import ValidationPlan
from yolo_uav.engine.calibration import calibrated, check_open_set
from yolo_uav.engine.callbacks import Callbacks
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.findings import Findings
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.loop import LoopTrainer
from yolo_uav.engine.plots import save_label_statistics, save_sheet
from yolo_uav.engine.report import MASK_KEYS
from yolo_uav.engine.runtime import Runtime
from yolo_uav.engine.starting import TrainingData, first_checkpoint
from yolo_uav.engine.task import Batch, as_saved
from yolo_uav.engine.validator import UAVValidator
from yolo_uav.errors import ArgumentError
from yolo_uav.inference.novelty import limit_of
from yolo_uav.inference.pipeline import MIN_TILE_PX
from yolo_uav.metrics.detection import coco_scores
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.targets import Targets
from yolo_uav.records import PROPOSER_EVERY, Sample

SHORT_NAMES = {"wasserstein": "wass", "object": "obj", "rpn_box": "rpn"}


class UAVTrainer(LoopTrainer):
    """Starts from `model`, or with `resume` continues the run that saved it."""

    metric_names = DetMetrics().keys
    model: Detector
    best_findings: Findings | None = None
    """Of the best epoch, if this process validated it."""

    def __init__(self, model: Checkpoint, args: Any, callbacks: Callbacks, started_at: float) -> None:
        self.start = model
        super().__init__(args, callbacks, started_at, vars(model))

    def _prepare(self) -> Detector:
        args, model = self.args, self.start
        self.dataset = TrainingData.for_args(args, model)
        if args.unknown:
            check_open_set(self.dataset.names, args.single_cls)
        self.start = replace(model, training=None) if self.resumed else first_checkpoint(model, self.dataset, args)
        self._check_resumed_classes(self.start.network.vocabulary.names == self.dataset.names)
        # Stage 4 is accepted for any model, since uav-yolo-n's trunk ends before it and the other scales' do not.
        last_stage = max(len(self.start.network.trunk.stages) - 1, 4)
        if isinstance(args.freeze, list) and max(args.freeze, default=0) > last_stage:
            raise ArgumentError(f"freeze={args.freeze} lists a stage that this model lacks. They count from 0.")
        args.data, args.root = portable_data(args.data), args.root and self.dataset.roots
        if len(self.dataset.spec.sensors.names) > 1:
            args.modalities = [modality.name for modality in self.dataset.spec.sensors.running]
        self._settle_flips(self.dataset.spec.nadir)
        if self.start.network.config.prototypes:
            self.metric_names = [*self.metric_names, *MASK_KEYS]
        return self.start.network

    def get_dataset(self) -> dict[str, Any]:
        return {
            "names": dict(enumerate(self.dataset.names)),
            "nc": len(self.dataset.names),
            "channels": sum(self.start.sensors.channels.values()),
        }

    def _training_set(self) -> Crops:
        args, scaling, samples = self.args, self.start.scaling, self.dataset.train
        crop_px = scaling.crop_px(samples, self.model.stride, self.model.least_crop_px)
        if self.model.fixed_input and not args.imgsz:
            crop_px = round_up(self.model.config.tile_px, self.model.stride)
        if not isinstance(args.tile, bool) and isinstance(args.tile, int):
            crop_px = round_up(max(args.tile * scaling.factor_for(samples[0].size_wh), MIN_TILE_PX), self.model.stride)
        augmentation, cache_bytes = Augmentation.for_args(args), self.cache_bytes
        parents, rare = self.dataset.spec.parents, self.model.config.rare_class_sampling
        sensors, masks = self.start.sensors, bool(self.model.config.prototypes)
        crops = Crops(samples, scaling, crop_px, augmentation, parents, args.seed, rare, cache_bytes, sensors, masks)
        LOGGER.info(f"Scale: {scaling}, in crops of {crop_px} px, {len(crops)} to an epoch")
        if len(self.dataset.spec.sensors.names) > 1:
            LOGGER.info(f"Modalities: {', '.join(sensors.names)}")
        return crops

    @staticmethod
    def _collate(examples: Any) -> Batch:
        return collate(examples)

    def _key(self, epoch: int, number: int, place: int, mosaic: bool) -> CropKey:
        return CropKey(epoch, number, mosaic, bool(self.model.config.naming_encoder) and place % PROPOSER_EVERY == 0)

    def _default_freeze(self, planned_steps: int) -> int:
        return self.model.frozen_stages(planned_steps) if self.args.pretrained else 0

    def _freeze(self, freeze: int | list[int]) -> str:
        stages, frozen = self.model.trunk.stages, self.model.trunk.stages_in(freeze)
        self.model.trunk.freeze(frozen, pretrained=bool(self.args.pretrained))
        return f", with {len(frozen)} of the trunk's {len(stages)} stages frozen"

    def _gentle_weights(self) -> Collection[str]:
        trunk = self.model.trunk
        return dict(trunk.named_parameters("trunk")) if self.args.pretrained and trunk.keeps_knowledge else ()

    def _table_weights(self) -> Collection[str]:
        return self.model.class_keys()

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        labels = {key: value.to(self.device, non_blocking=True) for key, value in batch.items() if key != "images"}
        terms = self.model(self.hardware.network_input(batch["images"]), Targets(**labels))
        gains = {"cls": self.args.cls / DEFAULT_CFG.cls, "dense": 1.0, "object": 1.0, "mask": 1.0}
        total = sum(term * gains.get(name, self.args.box / DEFAULT_CFG.box) for name, term in terms.items())
        return torch.as_tensor(total), {SHORT_NAMES.get(name, name): term for name, term in terms.items()}

    def _columns(self, batch: Batch) -> dict[str, Any]:
        return {"Instances": (batch["class_ids"] >= 0).sum(), "Size": self.training_set.crop_px}

    def _set_up_validation(self, args: Any, hardware: Hardware) -> ValidationPlan[Sample]:
        args.gsd, args.holdout, args.unknown = None, None, False
        self.validator, data = UAVValidator(args, hardware, self.save_dir, self.callbacks), self.dataset
        self.prompts = {name: name for name in data.names}
        asks_the_same = data.names == data.spec.names and not (self.args.unknown or args.single_cls)
        return ValidationPlan(data.val, None if asks_the_same else data.whole_val, self.start.sensors)

    def _time_validation(self) -> tuple[float, float]:
        runtime, data = Runtime(self.model, self.validator.hardware), self.dataset

        def seconds_each(images: int, names: tuple[str, ...]) -> float:
            trial = keep_classes(spread(self.plan.each_epoch, images), names, "background")
            for samples in (trial[:1], trial):  # The first pass pays for warming up.
                began, prompts = clock.now(), {name: name for name in names}
                findings = self.validator.find(runtime, self.start, samples, prompts, None, names == data.names)
                coco_scores(samples, findings.rows)
            return (clock.now() - began) / len(trial)

        has_new_words = data.holdout and not self.args.unknown
        return seconds_each(4, data.names), seconds_each(2, data.spec.names) if has_new_words else 0.0

    def _validate(self, network: Detector) -> dict[str, float]:
        """The last pass also calibrates, and under `time=` each one does, so that closing needs no other."""
        runtime, calibrating = Runtime(as_saved(network), self.validator.hardware), self.stop or bool(self.args.time)
        self.findings = self.validator.score(runtime, self.start, self.plan.each_epoch, self.prompts, calibrating)
        LOGGER.info(self.findings.metrics.table(by_class=False))
        return self.findings.metrics.results_dict

    def _save(self, network: Detector, training: dict[str, Any] | None, *paths: Path) -> None:
        facts = {"train_args": vars(self.args), "train_metrics": self.metrics}
        replace(self.start, network=network, training=training, **facts).save(*paths)
        if self.best in paths:
            self.best_findings = self.findings

    def _close(self) -> None:
        LOGGER.info(f"\nValidating {self.best}")
        best, findings, validator = Checkpoint.load(self.best), self.best_findings, self.validator
        if not findings or not findings.sightings:
            runtime = Runtime(best.network, validator.hardware)
            findings = self.best_findings = validator.score(runtime, best, self.plan.each_epoch, self.prompts, True)
        self.result = self._calibrated(best, findings)
        if self.args.unknown and limit_of(self.args.unknown, self.result.calibration):
            validator.args.unknown = self.args.unknown
        if self.plan.needs_report_pass:
            validator.validate(self.result, self.dataset.spec, self.plan.report)
        else:
            validator.report(self.result, self.dataset.spec, findings)

    def _calibrated(self, best: Checkpoint, findings: Findings) -> Checkpoint:
        """On the images that chose it, which hold no held-out object. `last.pt` shares that if it is the same epoch."""
        calibration = calibrated(findings.sightings, len(self.prompts))
        if not calibration.limits:
            LOGGER.warning("Too few validation objects were found to calibrate unknown=True.")
            return best
        best = replace(best, calibration=calibration)
        best.save(self.best, *[self.last] * (self.fitness == self.best_fitness))
        return best

    def _plot_data(self) -> None:
        save_label_statistics(self.save_dir, self.dataset.train)

    def _plot_batch(self, batch: Batch, path: Path) -> None:
        boxes = torch.cat([batch["boxes_xyxy"], batch["class_ids"][..., None]], dim=-1).numpy()
        real, drawn = boxes[..., 4] >= 0, batch["masks"].numpy() - 0.5 if "masks" in batch else ()
        rows, masks = ([image[own] for image, own in zip(part, real, strict=False)] for part in (boxes, drawn))
        save_sheet(path, batch["images"].numpy(), rows, self.dataset.names, self.start.sensors, masks)
        self.on_plot(path)
