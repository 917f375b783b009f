"""Which images a run validates on: as many as it can afford, and only those that can be decoded."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from ultralytics.utils import LOGGER

from yolo_uav.data.crops import UNREADABLE_SHARE
from yolo_uav.data.sensors import PLAIN, Sensors
from yolo_uav.data.subsets import spread
from yolo_uav.engine.schedule import VALIDATION_SHARE
from yolo_uav.errors import BadFileError
from yolo_uav.records import Sample

REPORT_SHARE = 0.15
"""The share for the last report where classes are held out, since new words are slow."""
MIN_EPOCH_IMAGES, MAX_EPOCH_IMAGES = 20, 2000
Item = TypeVar("Item")


class ValidationPlan(Generic[Item]):
    """`each_epoch` chooses the best epoch, and `report` is for the last report on it."""

    def __init__(
        self,
        choosing: list[Item],
        report: list[Item] | None = None,
        sensors: Sensors = PLAIN,
        sample_of: Callable[[Any], Sample] = lambda item: item,
    ) -> None:
        """Give `report` only if it asks something else of the model than an epoch's pass does."""
        self.sensors, self.sample_of, self.asks_the_same = sensors, sample_of, report is None
        self.each_epoch, self.report = self._thinned(choosing, MAX_EPOCH_IMAGES), report or choosing
        self.planned_images = len(self.each_epoch)
        """Of `each_epoch`, before any was left out as unreadable."""
        self.pass_s = self.report_s = 0.0
        """For an epoch's pass, and for the report's if that is another. `fit` sets them."""

    @property
    def needs_report_pass(self) -> bool:
        return not self.asks_the_same or self.report != self.each_epoch

    def fit(self, budget_s: float, count: int | None, image_s: float, new_words_image_s: float = 0.0) -> None:
        """Keep to `time=`. A resumed run gives its `count`, since epochs compare only on the same images."""
        reported = affordable = max(int(VALIDATION_SHARE * budget_s / max(image_s, 1e-6)), MIN_EPOCH_IMAGES)
        if new_words_image_s:
            reported = max(int(REPORT_SHARE * budget_s / new_words_image_s), 1)
        self.each_epoch, whole = self._thinned(self.each_epoch, count or affordable), len(self.report)
        shared = self.asks_the_same and reported <= len(self.each_epoch)
        self.report = self.each_epoch if shared else self._thinned(self.report, reported)
        if len(self.report) < whole:
            remedy = "Run `val` afterwards to score all."
            LOGGER.warning(f"time= leaves room to validate on {len(self.report)} images. {remedy}")
        self.planned_images, self.pass_s = len(self.each_epoch), len(self.each_epoch) * image_s
        self.report_s = self.needs_report_pass * len(self.report) * (new_words_image_s or image_s)

    def leave_out_unreadable(self) -> bool:
        """Return whether that has mended the plan. As in training, many such images are a fault of the dataset."""
        samples = {sample.path: sample for sample in map(self.sample_of, [*self.each_epoch, *self.report])}
        faults = {}
        for path, sample in samples.items():
            try:
                self.sensors.stack_of(sample)
            except BadFileError as error:
                faults[path] = error
        each_epoch, report = (
            [item for item in items if self.sample_of(item).path not in faults]
            for items in (self.each_epoch, self.report)
        )
        if not (each_epoch and report and 0 < len(faults) <= max(1, UNREADABLE_SHARE * len(samples))):
            return False
        for fault in faults.values():
            LOGGER.warning(f"{fault} Validation goes on without it.")
        self.each_epoch, self.report = each_epoch, report
        return True

    def _thinned(self, items: list[Item], count: int) -> list[Item]:
        """At most `count` evenly spaced images, the first of which has an object."""
        if len(items) <= count:
            return items
        return spread(sorted(items, key=lambda item: not len(self.sample_of(item).class_ids)), count)
