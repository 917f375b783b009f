"""uav-refer behind `YOLOUAV`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.hardware import Hardware
from yolo_uav.errors import ArgumentError
from yolo_uav.language.model import FOR_DETECTORS, LanguageModel
from yolo_uav.language.referring.answers import Answerer
from yolo_uav.language.referring.network import Referrer
from yolo_uav.language.referring.predictor import ReferringPredictor
from yolo_uav.language.scores import Scores
from yolo_uav.language.validator import LanguageValidator


class ReferringModel(LanguageModel):
    network_type = Referrer
    defaults: ClassVar[dict[str, Any]] = {"conf": CONF}
    refused = (*FOR_DETECTORS, "save_csv")

    def _hold(self, content: dict[str, Any], path: Path) -> None:
        super()._hold(content, path)
        self._ready: Answerer | None = None

    def _trainer_type(self) -> Any:
        from yolo_uav.language.referring.trainer import ReferringTrainer

        return ReferringTrainer

    def _answerer(self, args: Any) -> Answerer:
        """Its copy of the network lasts from call to call."""
        if not self.network.classes:
            raise ArgumentError(f"{self.path.name} is untrained. Train it, or give a checkpoint as the model.")
        hardware = Hardware.for_args(args)
        if not self._ready or self._ready.hardware != hardware:
            self._ready = Answerer(self.network, args, hardware)
        return self._ready.with_args(args)

    def _score(self, validator: LanguageValidator) -> Scores:
        from yolo_uav.language.descriptions import read_described
        from yolo_uav.language.referring.scoring import score

        args = validator.args
        return score(self._answerer(args), read_described(args, args.split, "expressions")[1], validator)

    def _results(self, sentences: list[str], predictor: Any) -> Iterator[Any]:
        return ReferringPredictor(self._answerer(predictor.args), sentences, predictor).results()
