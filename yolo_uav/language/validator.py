"""What the callbacks and loggers of a language task's validation are handed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ultralytics.utils import LOGGER

from yolo_uav.engine.callbacks import Callbacks, announcing
from yolo_uav.engine.hardware import Hardware
from yolo_uav.language.scores import Scores


class LanguageValidator:
    def __init__(self, args: Any, hardware: Hardware, save_dir: Path, callbacks: Callbacks) -> None:
        self.args, self.hardware, self.save_dir, self.callbacks = args, hardware, save_dir, callbacks
        # Ultralytics' loggers read these two.
        self.plots: dict[Path, Any] = {}
        self.speed = dict.fromkeys(("preprocess", "inference", "postprocess"), 0.0)

    def run(self, score: Callable[[], Scores]) -> Scores:
        with announcing(self, "on_val"):
            self.metrics = score()
        LOGGER.info(self.metrics.table())
        return self.metrics
