"""uav-clip behind `YOLOUAV`."""

from collections.abc import Iterator
from typing import Any, ClassVar

from yolo_uav.errors import ArgumentError
from yolo_uav.language.model import FOR_DETECTORS, LanguageModel
from yolo_uav.language.retrieval.network import Retriever
from yolo_uav.language.retrieval.search import Match, search
from yolo_uav.language.scores import Scores
from yolo_uav.language.validator import LanguageValidator


class RetrievalModel(LanguageModel):
    network_type = Retriever
    defaults: ClassVar[dict[str, Any]] = {"lr0": None}
    refused = (*FOR_DETECTORS, "imgsz", "tile")

    def _trainer_type(self) -> Any:
        from yolo_uav.language.retrieval.trainer import RetrievalTrainer

        return RetrievalTrainer

    def _score(self, validator: LanguageValidator) -> Scores:
        from yolo_uav.language.descriptions import read_described
        from yolo_uav.language.retrieval.scoring import Pairs, score

        pairs = Pairs.of(read_described(validator.args, validator.args.split, "captions")[1])
        return score(self.network, pairs, *pairs.vectors(self.network.towers, validator.hardware))

    def _results(self, sentences: list[str], predictor: Any) -> Iterator[Match]:
        source = predictor.dataset
        if source.source_type.stream or source.source_type.screenshot:
            source.close()
            raise ArgumentError("A stream has no end, so its frames cannot be ranked. Give photos or a video file.")
        return search(self.network, source, sentences, predictor.args)
