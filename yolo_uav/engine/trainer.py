"""`train`: Ultralytics' run folder, callbacks and loggers around a loop that keeps to a clock and can stop anywhere."""

import math
import time
from collections.abc import Iterator
from copy import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.utils.data import DataLoader
from ultralytics.engine.trainer import BaseTrainer
from ultralytics.utils import DEFAULT_CFG, LOGGER, TQDM, YAML, colorstr
from ultralytics.utils.metrics import DetMetrics
from ultralytics.utils.torch_utils import EarlyStopping

from yolo_uav import clock
from yolo_uav.data.augment import Augmentation
from yolo_uav.data.crops import CACHE_BYTES, CropKey, Crops, collate
from yolo_uav.data.merging import portable_data
from yolo_uav.data.scaling import round_up
from yolo_uav.engine.budget import VALIDATION_SHARE, ValidationPlan
from yolo_uav.engine.callbacks import Callbacks, drop_analytics
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.hardware import Hardware, cores
from yolo_uav.engine.optimiser import Stepper, optimiser_name
from yolo_uav.engine.plots import save_label_statistics, save_sheet
from yolo_uav.engine.runtime import Runtime
from yolo_uav.engine.schedule import Schedule
from yolo_uav.engine.starting import TrainingData, first_checkpoint
from yolo_uav.engine.validator import UAVValidator, check_open_set
from yolo_uav.errors import ArgumentError, BadFileError
from yolo_uav.inference.novelty import limit_of
from yolo_uav.inference.pipeline import MIN_TILE_PX
from yolo_uav.nn.targets import Targets
from yolo_uav.records import PROPOSER_EVERY

CPU_BATCH, GPU_BATCH = 8, 16
SAVE_EVERY_S = 600
CLOSING_S = 20
"""Kept back from `time=` for the last saves and the plots."""
PLOTTED_BATCHES = 3
SHORT_NAMES = {"wasserstein": "wass", "object": "obj", "rpn_box": "rpn"}
Batch = dict[str, Tensor]


class UAVTrainer(BaseTrainer):
    """Starts from `model`, or with `resume` continues the run that saved it."""

    best_fitness: float | None
    tloss: dict[str, Tensor]

    def __init__(self, model: Checkpoint, args: Any, callbacks: Callbacks, started_at: float) -> None:
        # All that can be wrong with the input shows before a run folder is made.
        self.hardware = Hardware.for_args(args)
        args.optimizer = optimiser_name(args.optimizer)
        self.dataset = TrainingData.for_args(args)
        if args.unknown:
            check_open_set(self.dataset.names, args)
        torch.manual_seed(args.seed)
        self.resumed = model.training if args.resume else None
        self.start = replace(model, training=None) if self.resumed else first_checkpoint(model, self.dataset, args)
        if self.start.network.vocabulary.names != self.dataset.names:
            raise ArgumentError(f"The classes of {args.data} have changed since this run began. Start a new run.")
        # Stage 4 is accepted for any model, since uav-yolo-n's trunk ends before it and the other scales' do not.
        if isinstance(args.freeze, list) and max(args.freeze, default=0) > max(
            len(self.start.network.trunk.stages) - 1, 4
        ):
            raise ArgumentError(f"freeze={args.freeze} lists a stage that this model lacks. They count from 0.")
        args.data, args.root = portable_data(args.data), args.root and self.dataset.roots
        if args.batch < 1:
            args.batch = CPU_BATCH if self.hardware.is_cpu else GPU_BATCH
        args.workers = min(args.workers, cores())
        if args.flipud is None:
            args.flipud = 0.5 if self.dataset.spec.nadir else 0.0

        self.own_args, self.started_at = args, started_at
        super().__init__(_callbacks=callbacks)
        drop_analytics(self.callbacks)
        self.hardware.take_machine()  # Ultralytics has just set the threads to one fewer.

    def check_resume(self, overrides: dict[str, Any]) -> None:
        """The constructor's first hook, after checks that would refuse our arguments and our None for "automatic"."""
        self.args, self.resume = self.own_args, self.own_args.resume

    def get_dataset(self) -> dict[str, Any]:
        return {"names": dict(enumerate(self.dataset.names)), "nc": len(self.dataset.names), "channels": 3}

    def _do_train(self) -> None:
        self._set_up()
        self.run_callbacks("on_pretrain_routine_end")
        self.run_callbacks("on_train_start")
        try:
            while not self.stop:
                self._train_epoch()
        except BaseException as error:  # Ctrl-C, or an image that cannot be decoded, must not cost the work so far.
            if self.args.save and self.schedule.step > self.saved_step:
                self._save_last()
                LOGGER.info(f"\nTo continue: yolo_uav train resume model={self.last}")
            if isinstance(error, torch.OutOfMemoryError):
                raise ArgumentError(f"batch={self.batch_size} does not fit in memory. Give a smaller batch=.") from None
            if isinstance(error, BadFileError):  # A loader process puts its traceback before the message.
                raise BadFileError(str(error).rpartition("BadFileError: ")[2].strip()) from None
            raise
        self._close()
        self.run_callbacks("on_train_end")

    def _set_up(self) -> None:
        args, state = self.args, self.resumed
        self.model = self.start.network
        self.hardware.place(self.model)
        self.crops = self._crops()
        self.batch_size = min(args.batch, len(self.crops))
        self.crop_keys: list[CropKey] = []
        self.train_loader = DataLoader(
            self.crops,
            self.batch_size,
            sampler=self.crop_keys,
            num_workers=args.workers,
            collate_fn=collate,
            pin_memory=self.device.type == "cuda",
            persistent_workers=args.workers > 0,
            generator=torch.Generator(),  # So that it draws nothing from the generator that a checkpoint restores.
        )
        self.accumulate = max(round((args.nbs or args.batch) / args.batch), 1)
        budget_s = args.time * 3600 if args.time else None
        self.schedule = Schedule(len(self.crops) // self.batch_size, args.epochs, budget_s, self.started_at)
        self.plan = ValidationPlan.unlimited(self.dataset)
        val_args = copy(args)
        val_args.mode, val_args.gsd, val_args.holdout, val_args.unknown = "val", None, None, False
        self.validator = UAVValidator(val_args, Hardware.for_args(val_args), self.save_dir, self.callbacks)
        self.stopper, self.stop = EarlyStopping(args.patience), False
        self.validation_s, self.saved_at = 0.0, clock.now()

        if budget_s:
            self._fit_to_budget(budget_s)
        if args.freeze is None:
            args.freeze = self._default_freeze(self.schedule.total_steps)
        frozen = self._freeze(args.freeze)
        self.stepper = Stepper(self.model, args, self.hardware)
        self.optimizer, self.ema = self.stepper.optimizer, self.stepper.ema
        self.metrics = dict.fromkeys(DetMetrics().keys, 0.0)
        self.schedule.first_step_s = self.schedule.elapsed_s
        if state:
            self._restore(state)
        elif args.plots:
            save_label_statistics(self.save_dir, self.dataset.train)
        self.saved_step = self.schedule.step
        self.train_time_start = time.time() - self.schedule.elapsed_s
        self.start_epoch = self.schedule.step // self.schedule.steps_per_epoch
        YAML.save(self.save_dir / "args.yaml", vars(args))
        LOGGER.info(
            f"Scale: {self.start.scaling}, in crops of {self.crops.crop_px} px, {len(self.crops)} to an epoch\n"
            f"Hardware: {self.hardware}, batches of {self.batch_size}, {args.workers} loader workers\n"
            f"Plan: {'about ' * bool(budget_s)}{self.schedule.total_steps} steps ({self.schedule.total_epochs} epochs) "
            f"of {args.optimizer} from lr0={args.lr0}, "
            f"with {frozen} of the trunk's {len(self.model.trunk.stages)} stages frozen\n"
            f"Logging results to {colorstr('bold', self.save_dir)}"
        )

    def _default_freeze(self, planned_steps: int) -> int:
        return self.model.frozen_stages(planned_steps) if self.args.pretrained else 0

    def _freeze(self, freeze: int | list[int]) -> int:
        """Freeze the trunk's first stages, or the listed ones, and return how many that is."""
        stages = range(len(self.model.trunk.stages))
        frozen = stages[:freeze] if isinstance(freeze, int) else set(stages) & set(freeze)
        self.model.trunk.freeze(frozen, pretrained=bool(self.args.pretrained))
        return len(frozen)

    def _crops(self) -> Crops:
        args, scaling, samples = self.args, self.start.scaling, self.dataset.train
        crop_px = scaling.crop_px(samples, self.model.stride, self.model.least_crop_px)
        if self.model.fixed_input and not args.imgsz:
            crop_px = round_up(self.model.config.tile_px, self.model.stride)
        if not isinstance(args.tile, bool) and isinstance(args.tile, int):
            crop_px = round_up(max(args.tile * scaling.factor_for(samples[0].size_wh), MIN_TILE_PX), self.model.stride)
        augmentation = Augmentation(**{field.name: getattr(args, field.name) for field in fields(Augmentation)})
        all_bytes = psutil.virtual_memory().available // 2 if args.cache else CACHE_BYTES
        each_bytes = max(all_bytes // max(args.workers, 1), CACHE_BYTES // 3)
        parents, rare = self.dataset.spec.parents, self.model.config.rare_class_sampling
        return Crops(samples, scaling, crop_px, augmentation, parents, args.seed, rare, each_bytes)

    def _fit_to_budget(self, budget_s: float) -> None:
        """Time a step and a validation image, then validate on as many images as the budget can afford."""
        self._freeze(self._default_freeze(planned_steps=0) if self.args.freeze is None else self.args.freeze)
        buffers = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        batch = collate([self.crops[self._crop_key(0, number, mosaic=True)] for number in range(self.batch_size)])
        for _ in range(2):  # The first pass pays for warming up.
            began = clock.now()
            self._losses(batch)[0].backward()
            self.model.zero_grad()
            self.hardware.wait()
            self.schedule.seconds_per_step = clock.now() - began
        self.model.load_state_dict(buffers, strict=False)

        count = self.resumed["validation_images"] if self.resumed else None
        self.plan = ValidationPlan.within(
            budget_s, self.dataset, self.validator, self.start, count, bool(self.args.unknown)
        )
        self.schedule.reserve_s = 1.2 * self.plan.seconds + min(CLOSING_S, budget_s / 5)

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        labels = {key: value.to(self.device, non_blocking=True) for key, value in batch.items() if key != "images"}
        with self.hardware.autocast():
            terms = self.model.train()(self.hardware.network_input(batch["images"]), Targets(**labels))
        gains = {"cls": self.args.cls / DEFAULT_CFG.cls, "dense": 1.0, "object": 1.0}
        total = sum(term * gains.get(name, self.args.box / DEFAULT_CFG.box) for name, term in terms.items())
        return torch.as_tensor(total), {
            f"{SHORT_NAMES.get(name, name)}_loss": term.detach() for name, term in terms.items()
        }

    def _crop_key(self, epoch: int, number: int, mosaic: bool) -> CropKey:
        shapes = bool(self.model.config.naming_encoder) and number % self.batch_size % PROPOSER_EVERY == 0
        return CropKey(epoch, number, mosaic, shapes)

    def _batches(self) -> Iterator[Batch]:
        """What is left of the current epoch."""
        done, steps = self.schedule.step % self.schedule.steps_per_epoch, self.schedule.steps_per_epoch
        mosaic = self.schedule.wants_mosaic(self.args.close_mosaic)
        numbers = range(done * self.batch_size, steps * self.batch_size)
        self.crop_keys[:] = [self._crop_key(self.epoch, number, mosaic) for number in numbers]
        return iter(self.train_loader)

    def _train_epoch(self) -> None:
        args, schedule, began = self.args, self.schedule, clock.now()
        self.epoch, done = divmod(schedule.step, schedule.steps_per_epoch)
        self.epochs = max(schedule.total_epochs, self.epoch + 1)
        self.run_callbacks("on_train_epoch_start")
        self.tloss, bar = {}, None
        for count, batch in enumerate(self._batches()):
            self.run_callbacks("on_train_batch_start")
            self.loss, self.loss_items = self._losses(batch)
            self.stepper.backward(self.loss / self.accumulate)
            rate = args.lr0 * schedule.rate(args.lrf, args.cos_lr, args.warmup_epochs)
            if args.plots and schedule.step < PLOTTED_BATCHES:
                self._plot_batch(batch, self.save_dir / f"train_batch{schedule.step}.jpg")
            schedule.step += 1
            self.stop = self.stop or schedule.progress >= 1
            if schedule.step % self.accumulate == 0 or self.stop:
                self.stepper.update(rate)

            self.tloss = {k: (self.tloss.get(k, v) * count + v) / (count + 1) for k, v in self.loss_items.items()}
            if bar is None:
                self.loss_names = tuple(self.tloss)
                LOGGER.info("\n" + "".join(f"{name:>11}" for name in ("Epoch", *self.loss_names, "Instances", "Size")))
                bar = TQDM(total=schedule.steps_per_epoch, initial=done)
            numbers = (*self.tloss.values(), (batch["class_ids"] >= 0).sum(), self.crops.crop_px)
            bar.set_description(f"{self.epoch + 1}/{self.epochs}".rjust(11) + "".join(f"{n:11.4g}" for n in numbers))
            bar.update()
            self.run_callbacks("on_train_batch_end")
            if self.stop:
                break
            if args.save and clock.now() - self.saved_at > SAVE_EVERY_S:
                self._save_last()
        if bar:
            bar.close()
        self.lr = {f"lr/pg{index}": group["lr"] for index, group in enumerate(self.optimizer.param_groups)}
        self.run_callbacks("on_train_epoch_end")
        self.epoch_time = clock.now() - began
        self._end_epoch()

    def _end_epoch(self) -> None:
        """Validate, log and save. Under `time=`, validating and saving wait until they are within their share."""
        args, began = self.args, clock.now()
        due = self.stop or not args.time or self.validation_s <= VALIDATION_SHARE * self.schedule.elapsed_s
        paths, logged = [], dict.fromkeys(self.metrics, math.nan)
        if self.stop or (args.val and due):
            runtime = Runtime(self.ema.ema, self.validator.hardware)
            self.validator.score(runtime, self.start, self.plan.each_epoch, {name: name for name in self.dataset.names})
            LOGGER.info(self.validator.metrics.table(by_class=False))
            self.metrics = logged = self.validator.metrics.results_dict
            self.fitness = self.metrics.pop("fitness")
            self.stop |= self.stopper(self.epoch + 1, self.fitness)
            if self.best_fitness is None or self.fitness >= self.best_fitness:
                self.best_fitness = self.fitness
                paths.append(self.best)
        self.save_metrics({**self.label_loss_items(self.tloss), **logged, **self.lr})
        if args.save and args.save_period > 0 and self.epoch % args.save_period == 0:
            paths.append(self.wdir / f"epoch{self.epoch}.pt")
        if self.stop:
            paths.append(self.last)
        if paths:
            self._checkpoint().save(*paths)
        if args.save and due and not self.stop:
            self._save_last()
        if paths or (args.save and due):
            self.run_callbacks("on_model_save")
        self.validation_s += clock.now() - began
        self.run_callbacks("on_fit_epoch_end")

    def _checkpoint(self, training: dict[str, Any] | None = None) -> Checkpoint:
        return replace(
            self.start, network=self.ema.ema, train_args=vars(self.args), train_metrics=self.metrics, training=training
        )

    def _save_last(self) -> None:
        state = {
            **self.stepper.state_dict(),
            "step": self.schedule.step,
            "steps_per_epoch": self.schedule.steps_per_epoch,
            "elapsed_s": self.schedule.elapsed_s,
            "validation_s": self.validation_s,
            "validation_images": len(self.plan.each_epoch),
            "best_fitness": self.best_fitness,
            "best_epoch": self.stopper.best_epoch,
            "random_state": torch.get_rng_state(),
        }
        self._checkpoint(state).save(self.last)
        self.saved_at, self.saved_step = clock.now(), self.schedule.step

    def _restore(self, state: dict[str, Any]) -> None:
        self.stepper.load_state_dict(state)
        # Another batch size changes the length of an epoch.
        self.schedule.step = state["step"] * self.schedule.steps_per_epoch // state["steps_per_epoch"]
        self.schedule.started_at -= state["elapsed_s"]
        self.validation_s, self.metrics = state["validation_s"], self.start.train_metrics
        self.best_fitness = state["best_fitness"] if self.best.exists() else None
        self.stopper.best_fitness, self.stopper.best_epoch = state["best_fitness"] or 0.0, state["best_epoch"]
        changed = any(getattr(self.args, key) != self.start.train_args[key] for key in ("time", "epochs"))
        if changed and self.schedule.progress >= 1:
            spent = f"{state['step'] // state['steps_per_epoch']} epochs and {state['elapsed_s'] / 3600:.3g} hours"
            raise ArgumentError(f"time= and epochs= count the whole run, which has had {spent} already. Give more.")
        torch.set_rng_state(state["random_state"])
        LOGGER.info(f"Resuming {self.args.model} after step {self.schedule.step}")

    def _close(self) -> None:
        LOGGER.info(f"\nValidating {self.best}")
        self.result = self._calibrated(Checkpoint.load(self.best))
        if self.args.unknown and limit_of(self.args.unknown, self.result.calibration):
            self.validator.args.unknown = self.args.unknown
        self.validator.validate(self.result, self.dataset.spec, self.plan.report)
        if self.args.plots:
            self.plot_metrics()
        LOGGER.info(f"{self.epoch + 1} epochs in {self.schedule.elapsed_s / 3600:.3f} hours. Best weights: {self.best}")

    def _calibrated(self, best: Checkpoint) -> Checkpoint:
        """On the images that chose it, which hold no held-out object. `last.pt` shares that if it is the same epoch."""
        calibration = self.validator.calibrate(best, self.plan.each_epoch, {name: name for name in self.dataset.names})
        if not calibration.limits:
            LOGGER.warning("Too few validation objects were found to calibrate unknown=True.")
            return best
        best = replace(best, calibration=calibration)
        best.save(self.best, *[self.last] * (self.fitness == self.best_fitness))
        return best

    def _plot_batch(self, batch: Batch, path: Path) -> None:
        rows = torch.cat([batch["boxes_xyxy"], batch["class_ids"][..., None]], dim=-1).numpy()
        save_sheet(path, list(batch["images"].numpy()), [image[image[:, 4] >= 0] for image in rows], self.dataset.names)
        self.on_plot(path)
