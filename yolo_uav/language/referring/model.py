"""uav-refer behind `YOLOUAV`."""

from collections.abc import Iterator
from typing import Any, ClassVar

from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.sources import Source
from yolo_uav.errors import ArgumentError
from yolo_uav.language.model import FOR_DETECTORS, LanguageModel
from yolo_uav.language.referring.network import Referrer
from yolo_uav.language.referring.predictor import ReferringPredictor
from yolo_uav.language.scores import Scores


class ReferringModel(LanguageModel):
    network_type = Referrer
    defaults: ClassVar[dict[str, Any]] = {"conf": CONF}
    refused = (*FOR_DETECTORS, "save_csv")

    def _trainer_type(self) -> Any:
        from yolo_uav.language.referring.trainer import ReferringTrainer

        return ReferringTrainer

    def _trained(self) -> Referrer:
        if not self.network.classes:
            raise ArgumentError(f"{self.path.name} is untrained. Train it, or give a checkpoint as the model.")
        network: Referrer = self.network
        return network

    def _score(self, args: Any) -> Scores:
        from yolo_uav.language.descriptions import read_described
        from yolo_uav.language.referring.scoring import score

        return score(self._trained(), read_described(args, args.split, "expressions")[1], args, Hardware.for_args(args))

    def _results(self, sentences: list[str], source: Source, args: Any) -> Iterator[Any]:
        return ReferringPredictor(self._trained(), sentences, args).results_of(source)
