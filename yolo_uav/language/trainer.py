"""What training does alike for both tasks: reading the texts, validating within the budget, and the last report."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ultralytics.utils import LOGGER

from yolo_uav import clock
from yolo_uav.data.merging import portable_data
from yolo_uav.data.subsets import spread
from yolo_uav.engine.budget import ValidationPlan
from yolo_uav.engine.callbacks import Callbacks
from yolo_uav.engine.checkpoint import read_weights_file
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.loop import LoopTrainer
from yolo_uav.language.descriptions import Described, read_described
from yolo_uav.language.network import LanguageNetwork
from yolo_uav.language.scores import Scores
from yolo_uav.language.validator import LanguageValidator


class LanguageTrainer(LoopTrainer):
    """Starts from `network`, or with `resume` continues the run that saved it."""

    model: Any
    needs: str
    """`captions` or `expressions`."""
    best_scores: Scores | None = None
    """Of the best epoch, if this process validated it."""

    def __init__(
        self, network: Any, args: Any, callbacks: Callbacks, started_at: float, saved: Mapping[str, Any]
    ) -> None:
        self.start = network
        self.datasets, self.train_items = read_described(args, "train", self.needs)
        self.val_items = read_described(args, args.split, self.needs)[1]
        args.data, args.root = portable_data(args.data), args.root and self.datasets.roots
        self._settle(args)
        super().__init__(args, callbacks, started_at, saved)

    @abstractmethod
    def _settle(self, args: Any) -> None:
        """Fill in the arguments that follow from the data."""

    @abstractmethod
    def _score(self, network: Any, items: list[Described]) -> Scores: ...

    def _set_up_validation(self, args: Any, hardware: Hardware) -> ValidationPlan[Described]:
        self.validator = LanguageValidator(args, hardware, self.save_dir, self.callbacks)
        return ValidationPlan(self.val_items, sample_of=lambda item: item.sample)

    def _time_validation(self) -> tuple[float, float]:
        began, trial = clock.now(), spread(self.plan.each_epoch, 4)
        self._score(self.model, trial)
        return (clock.now() - began) / len(trial), 0.0

    def _validate(self, network: Any) -> dict[str, float]:
        return self.validator.run(lambda: self._score(network, self.plan.each_epoch)).results_dict

    def _save(self, network: LanguageNetwork, training: dict[str, Any] | None, *paths: Path) -> None:
        network.save({"train_args": vars(self.args), "train_metrics": self.metrics}, training, *paths)
        if self.best in paths:
            self.best_scores = self.validator.metrics

    def _close(self) -> None:
        """The best epoch's scores stand if they are of all the images."""
        if not self.best_scores or self.plan.needs_report_pass:
            LOGGER.info(f"\nValidating {self.best}")
            best = self.start.open(read_weights_file(self.best), self.best)
            self.validator.run(lambda: self._score(best, self.plan.report))
        elif self.best_scores is not self.validator.metrics:
            LOGGER.info(f"\nThe scores of {self.best}\n{self.best_scores.table()}")
            self.validator.metrics = self.best_scores
