"""How far a run has got, by its epochs or by the clock, and what follows from that."""

import math
from dataclasses import dataclass

from yolo_uav import clock

WARMUP_STEPS, WARMUP_SHARE = 100, 0.1
PLAIN_CROPS_SHARE = 0.15
"""The last part of a run has no mosaics."""
VALIDATION_SHARE = 0.05
"""Under `time=`, one validation may take this share of the budget, and all together this share of the run so far."""


@dataclass
class Schedule:
    steps_per_epoch: int
    epochs: int
    budget_s: float | None
    """`time=`, which takes the place of `epochs`."""
    started_at: float
    """By `clock.now`, as if a resumed run had never stopped."""
    step: int = 0
    reserve_s: float = 0.0
    """What must be left of the budget when the last step ends."""
    first_step_s: float = 0.0
    seconds_per_step: float = 1.0
    validation_s: float = 0.0
    """Spent between epochs so far."""

    @property
    def elapsed_s(self) -> float:
        return clock.now() - self.started_at

    @property
    def total_steps(self) -> int:
        """Under a budget this is an estimate, which improves as the run goes on."""
        if self.budget_s is None:
            return self.epochs * self.steps_per_epoch
        pace = (self.elapsed_s - self.first_step_s) / self.step if self.step >= 10 else self.seconds_per_step
        return max(self.step + int((self.budget_s - self.reserve_s - self.elapsed_s) / pace), self.step, 1)

    @property
    def total_epochs(self) -> int:
        return math.ceil(self.total_steps / self.steps_per_epoch)

    @property
    def progress(self) -> float:
        """From 0 to 1, where the run ends."""
        return min(self.step / self.total_steps, 1.0)

    def affords(self, pass_s: float) -> bool:
        """Whether a validation before the last would stay within its share, and end before the reserve begins."""
        if self.budget_s is None:
            return True
        in_share = self.validation_s + pass_s <= VALIDATION_SHARE * self.elapsed_s
        return in_share and self.elapsed_s + pass_s < self.budget_s - self.reserve_s

    def rate(self, final_share: float, cosine: bool, warmup_epochs: float | None) -> float:
        """The share of `lr0` for the next step: a warm-up, times Ultralytics' linear or cosine fall to `lrf`."""
        warmup = min(WARMUP_STEPS, WARMUP_SHARE * self.total_steps)
        if warmup_epochs is not None:
            warmup = warmup_epochs * self.steps_per_epoch
        fallen = (1 - math.cos(math.pi * self.progress)) / 2 if cosine else self.progress
        return min((self.step + 1) / max(warmup, 1), 1) * (1 - fallen * (1 - final_share))

    def mosaic_steps(self, close_mosaic: int | None) -> int:
        """How many of the run's first steps may have mosaics."""
        if close_mosaic is None:
            return round((1 - PLAIN_CROPS_SHARE) * self.total_steps)
        return (self.total_epochs - close_mosaic) * self.steps_per_epoch
