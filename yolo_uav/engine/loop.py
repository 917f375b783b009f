"""Ultralytics' run folder, callbacks and loggers around a loop that keeps to a clock and can stop anywhere.

It knows no task. A subclass gives what `Task` lists: the network, the data, the losses, the scores and the checkpoint.
"""

import errno
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.data import DataLoader
from ultralytics.engine.trainer import BaseTrainer
from ultralytics.utils import LOGGER, TQDM, YAML, colorstr
from ultralytics.utils.torch_utils import EarlyStopping

from yolo_uav import clock
from yolo_uav.engine.callbacks import Callbacks, drop_analytics
from yolo_uav.engine.distributed import Team
from yolo_uav.engine.hardware import Hardware, cores
from yolo_uav.engine.optimiser import Stepper, optimiser_name
from yolo_uav.engine.run_state import restore, state_of
from yolo_uav.engine.schedule import Schedule
from yolo_uav.engine.task import Batch, Task
from yolo_uav.errors import ArgumentError, BadFileError, YOLOUAVError

CPU_BATCH, GPU_BATCH = 8, 16
"""For each process."""
SAVE_EVERY_S = 600
PLOTTED_BATCHES = 3
Result = TypeVar("Result")


class LoopTrainer(Task, BaseTrainer):
    """`saved` is the content of the checkpoint that `resume` continues: `training`, `train_args`, `train_metrics`.

    A subclass keeps "Trainer" in its name, or Ultralytics attaches no loggers.
    """

    best_fitness: float | None
    tloss: dict[str, Tensor]

    def __init__(self, args: Any, callbacks: Callbacks, started_at: float, saved: Mapping[str, Any]) -> None:
        self.args = self.own_args = args
        self.started_at, self.saved = started_at, saved
        self.resumed: dict[str, Any] | None = saved["training"] if args.resume else None
        self.team = team = Team(args)
        # Given several devices, Ultralytics would start its own processes.
        typed_device, args.device = args.device, team.device
        self.hardware = Hardware.for_args(args, team.local_size)
        args.optimizer = optimiser_name(args.optimizer)
        if args.batch < 1:
            args.batch = (CPU_BATCH if self.hardware.is_cpu else GPU_BATCH) * team.size
        if args.batch < team.size:
            raise ArgumentError(f"batch={args.batch} is the total for {team.size} processes. Give at least that many.")
        args.workers = min(args.workers, max(cores() // team.local_size, 1))
        torch.manual_seed(args.seed)
        with team.in_turn():
            network = self._prepare()
        super().__init__(_callbacks=callbacks)
        self.model = network
        if team.size > 1:
            args.device = typed_device
        self.hardware.take_machine()  # Ultralytics has just set the threads to one fewer.

    # Ultralytics' hooks.

    def check_resume(self, overrides: dict[str, Any]) -> None:
        """The constructor's first hook, after checks that would refuse our arguments and our None for "automatic"."""
        self.args, self.resume = self.own_args, self.own_args.resume

    def run_callbacks(self, event: str) -> None:
        if event == "on_pretrain_routine_start":  # Its constructor has just added its own.
            drop_analytics(self.callbacks)
        super().run_callbacks(event)

    def get_dataset(self) -> dict[str, Any]:
        return {}

    def _do_train(self) -> None:
        with self._explaining(), self.team.working(self.device):
            self._set_up()
            self.run_callbacks("on_pretrain_routine_end")
            self.run_callbacks("on_train_start")
            self._train_epochs()
            if self.leads:
                self._on_readable(self._close)
                if self.args.plots:
                    self.plot_metrics()
                hours = self.schedule.elapsed_s / 3600
                LOGGER.info(f"{self.epoch + 1} epochs in {hours:.3f} hours. Best weights: {self.best}")
                self.run_callbacks("on_train_end")

    # The loop.

    @property
    def leads(self) -> bool:
        """Whether this is the first process, which alone has a result."""
        return self.team.leads

    def _on_readable(self, validate: Callable[[], Result]) -> Result:
        """One cut-off validation image must not cost a run."""
        try:
            return validate()
        except BadFileError:
            if not self.plan.leave_out_unreadable():
                raise
        return validate()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise ArgumentError(f"batch={self.args.batch} does not fit in memory. Give a smaller batch=.") from None
        except BadFileError as error:  # A loader process puts its traceback before the message.
            raise BadFileError(str(error).rpartition("BadFileError: ")[2].strip()) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            then = f"run: yolo_uav train resume model={self.last}" if self.last.exists() else "start again."
            raise YOLOUAVError(f"The disk that holds {self.save_dir} is full. Free some space, and {then}") from None

    def _train_epochs(self) -> None:
        losses = self.team.averaging(self.model, self._forward)
        try:
            while not self.stop:
                self._train_epoch(losses)
        except BaseException:  # Ctrl-C, or an error of any kind, must not cost the work so far.
            if self.leads and self.args.save and self.schedule.step > self.saved_step:
                with suppress(OSError, YOLOUAVError):  # The first error is the one to report.
                    self._save_last()
                    LOGGER.info(f"\nTo continue: yolo_uav train resume model={self.last}")
            raise

    def _set_up(self) -> None:
        args, team = self.args, self.team
        self.hardware.place(self.model)
        self.training_set = self._training_set()
        self.share = min(args.batch, len(self.training_set)) // team.size
        """Of each batch, for this process."""
        if not self.share:
            raise ArgumentError(f"An epoch has only {len(self.training_set)} examples. Use fewer devices.")
        self.batch_size = self.share * team.size
        self.keys: list[Any] = []
        self.train_loader = DataLoader(
            self.training_set,
            self.share,
            sampler=self.keys,
            num_workers=args.workers,
            collate_fn=self._collate,
            pin_memory=self.device.type == "cuda",
            persistent_workers=args.workers > 0,
            generator=torch.Generator(),  # So that it draws nothing from the generator that a checkpoint restores.
        )
        self.accumulate = max(round((args.nbs or args.batch) / args.batch), 1)
        budget_s = args.time * 3600 if args.time else None
        self.schedule = Schedule(len(self.training_set) // self.batch_size, args.epochs, budget_s, self.started_at)
        val_args = copy(args)
        val_args.mode, val_args.device = "val", team.device
        self.plan = self._set_up_validation(val_args, Hardware.for_args(val_args, team.local_size))
        self.stopper, self.stop = EarlyStopping(args.patience), False
        self.saved_at = clock.now()

        if budget_s and self.leads:
            self._time_a_step()
            self._reserve_closing(budget_s)
        if args.freeze is None:
            args.freeze = self._default_freeze(int(team.leaders(self.schedule.total_steps)))
        frozen = self._freeze(args.freeze)
        self.stepper = Stepper(self.model, args, self.hardware, self._gentle_weights(), self._table_weights())
        self.optimizer, self.ema = self.stepper.optimizer, self.stepper.ema
        self.metrics = dict.fromkeys(self.metric_names, 0.0)
        self.schedule.first_step_s = self.schedule.elapsed_s
        if self.resumed:
            restore(self, self.resumed)
        elif args.plots and self.leads:
            self._plot_data()
        differs = [team.leaders(count) != count for count in (len(self.training_set), self.schedule.step)]
        if team.any(any(differs)):
            raise ArgumentError("The machines differ in their data, or in the checkpoint to resume. Give all the same.")
        self.saved_step = self.schedule.step
        self.train_time_start = time.time() - self.schedule.elapsed_s
        self.start_epoch = self.schedule.step // self.schedule.steps_per_epoch
        if self.leads:
            YAML.save(self.save_dir / "args.yaml", vars(args))
        processes = f" in each of {team.size} processes" * (team.size > 1)
        LOGGER.info(
            f"Hardware: {self.hardware}{processes}, batches of {self.batch_size}, {args.workers} loader workers\n"
            f"Plan: {'about ' * bool(budget_s)}{self.schedule.total_steps} steps ({self.schedule.total_epochs} epochs) "
            f"of {args.optimizer} from lr0={args.lr0}{frozen}\n"
            f"Logging results to {colorstr('bold', self.save_dir)}"
        )

    def _reserve_closing(self, budget_s: float) -> None:
        """The best epoch's pass serves the report too, unless it may be from before the run was resumed."""
        count = self.resumed["validation_images"] if self.resumed else None
        self.plan.fit(budget_s, count, *self._on_readable(self._time_validation))
        passes_s = self.plan.pass_s * (2 if self.resumed else 1) + self.plan.report_s
        self.schedule.reserve_s = 1.2 * passes_s + min(self.closing_s, budget_s / 5)

    def _time_a_step(self) -> None:
        self._freeze(self._default_freeze(planned_steps=0) if self.args.freeze is None else self.args.freeze)
        buffers = {name: buffer.clone() for name, buffer in self.model.named_buffers()}
        batch = self._collate([self.training_set[key] for key in self._keys(0, 0, mosaic=True)])
        for _ in range(2):  # The first pass pays for warming up.
            began = clock.now()
            self._forward(batch)[0].backward()
            self.model.zero_grad()
            self.hardware.wait()
            self.schedule.seconds_per_step = clock.now() - began
        self.model.load_state_dict(buffers, strict=False)

    def _forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        self.model.train()
        with self.hardware.autocast():
            total, terms = self._losses(batch)
        return total, {f"{name}_loss": term.detach() for name, term in terms.items()}

    def _keys(self, epoch: int, step: int, mosaic: bool) -> list[Any]:
        first = step * self.batch_size + self.team.rank * self.share
        return [self._key(epoch, first + place, place, mosaic) for place in range(self.share)]

    def _batches(self) -> Iterator[Batch]:
        """What is left of the current epoch."""
        length = self.schedule.steps_per_epoch
        steps = range(self.schedule.step % length, length)
        mosaics = int(self.team.leaders(self.schedule.mosaic_steps(self.args.close_mosaic))) - self.epoch * length
        self.keys[:] = [key for step in steps for key in self._keys(self.epoch, step, mosaic=step < mosaics)]
        return iter(self.train_loader)

    def _step(self, batch: Batch, losses: Callable[..., Any]) -> None:
        """The first process's clock counts. All meet before GPUs exchange tensors, which hangs if one is gone."""
        args, schedule, team = self.args, self.schedule, self.team
        if team.size > 1:  # A checkpoint holds the generator of only one process.
            torch.manual_seed(hash((args.seed, team.rank, schedule.step)))
        team.wait()
        self.loss, self.loss_items = losses(batch)
        rate = team.leaders(args.lr0 * schedule.rate(args.lrf, args.cos_lr, args.warmup_epochs))
        self.stepper.backward(self.loss / self.accumulate)
        if args.plots and self.leads and schedule.step < PLOTTED_BATCHES:
            self._plot_batch(batch, self.save_dir / f"train_batch{schedule.step}.jpg")
        schedule.step += 1
        self.stop = team.any(self.stop or (self.leads and schedule.progress >= 1))
        if schedule.step % self.accumulate == 0 or self.stop:
            self.stepper.update(rate)

    def _train_epoch(self, losses: Callable[..., Any]) -> None:
        args, schedule, began = self.args, self.schedule, clock.now()
        self.epoch, done = divmod(schedule.step, schedule.steps_per_epoch)
        self.epochs = max(schedule.total_epochs, self.epoch + 1)
        self.run_callbacks("on_train_epoch_start")
        sums: dict[str, Tensor] = {}
        count, bar = 0, None
        for batch in self._batches():
            self.run_callbacks("on_train_batch_start")
            self._step(batch, losses)
            if self.loss.isfinite():
                count += 1
                sums = {name: sums.get(name, 0) + term for name, term in self.loss_items.items()}
            self.tloss = {name: total / count for name, total in sums.items()} or self.loss_items
            columns = self.tloss | self._columns(batch)
            if bar is None:
                self.loss_names = tuple(self.tloss)
                LOGGER.info("\n" + "".join(f"{name:>11}" for name in ("Epoch", *columns)))
                bar = TQDM(total=schedule.steps_per_epoch, initial=done)
            numbers = "".join(f"{number:11.4g}" for number in columns.values())
            bar.set_description(f"{self.epoch + 1}/{self.epochs}".rjust(11) + numbers)
            bar.update()
            self.run_callbacks("on_train_batch_end")
            self.stop = self.team.any(self.stop)
            if self.stop:
                break
            if args.save and self.leads and clock.now() - self.saved_at > SAVE_EVERY_S:
                self._save_last()
        if bar:
            bar.close()
        self.lr = {f"lr/pg{index}": group["lr"] for index, group in enumerate(self.optimizer.param_groups)}
        self.run_callbacks("on_train_epoch_end")
        self.epoch_time = clock.now() - began
        self.team.take_leaders(self.stepper.statistics)
        if self.leads:
            self._end_epoch()
        self.stop = self.team.any(self.stop)

    def _end_epoch(self) -> None:
        """Validate, log and save. Under `time=`, validating and saving wait until they are within their share."""
        args, began = self.args, clock.now()
        due = self.stop or self.schedule.affords(self.plan.pass_s)
        paths, logged = [], dict.fromkeys(self.metrics, math.nan)
        if self.stop or (args.val and due):
            self.metrics = logged = self._on_readable(lambda: self._validate(self.ema.ema))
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
            self._save(self.ema.ema, None, *paths)
        if args.save and due and not self.stop:
            self._save_last()
        if paths or (args.save and due):
            self.run_callbacks("on_model_save")
        self.schedule.validation_s += clock.now() - began
        self.run_callbacks("on_fit_epoch_end")

    def _save_last(self) -> None:
        self._save(self.ema.ema, state_of(self), self.last)
        self.saved_at, self.saved_step = clock.now(), self.schedule.step
