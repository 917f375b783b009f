"""What `YOLOUAV` hands its calls to when it holds a language task's model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from ultralytics.cfg import get_save_dir

from yolo_uav import clock, options
from yolo_uav.engine.callbacks import announcing
from yolo_uav.engine.checkpoint import read_weights_file
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.resuming import new_args, resume_path, resumed_args, with_trained_data
from yolo_uav.engine.sources import Source
from yolo_uav.errors import ArgumentError, UnreadableImagesError, collected
from yolo_uav.language.network import LanguageNetwork
from yolo_uav.language.scores import Scores
from yolo_uav.language.sentences import read_sentences
from yolo_uav.language.validator import LanguageValidator

FOR_DETECTORS = (
    *("classes", "single_cls", "holdout", "unknown", "voc07", "gsd", "modalities", "visualize", "save_visdrone"),
    *("show", "save_txt", "save_crop", "save_json", "save_geojson", "save_dataset", "height", "pitch", "yaw", "fov"),
)


class LanguageModel(ABC):
    network_type: ClassVar[type[LanguageNetwork]]
    defaults: ClassVar[dict[str, Any]] = {}
    refused: ClassVar[tuple[str, ...]] = FOR_DETECTORS
    """Arguments that this task could only ignore."""

    def __init__(self, content: dict[str, Any], owner: Any) -> None:
        self.owner = owner
        self._hold(content, Path(owner.model_name))

    def _hold(self, content: dict[str, Any], path: Path) -> None:
        self.network: Any = self.network_type.open(content, path)
        self.run = {key: content.get(key) or {} for key in ("train_args", "train_metrics")}
        self.path, self.owner.model, self.owner.task = path, self.network, content["config"]["family"]
        self.owner.model_name = self.owner.ckpt_path = str(path)

    @abstractmethod
    def _trainer_type(self) -> Any: ...

    @abstractmethod
    def _score(self, validator: LanguageValidator) -> Scores: ...

    @abstractmethod
    def _results(self, sentences: list[str], predictor: Any) -> Iterator[Any]:
        """Bad arguments fail in this call, and not once its results are asked for.

        `predictor` is what callbacks are handed. It has `args`, `callbacks`, `results`, and the `Source` as `dataset`.
        """

    @property
    def names(self) -> dict[int, str]:
        """The sentences of `set_classes`."""
        return dict(enumerate(self.owner.overrides.get("prompts") or ()))

    def set_classes(self, classes: Any) -> None:
        self.owner.overrides["prompts"] = None if classes is None else read_sentences(classes)

    def _checked(self, mode: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        given = {key: value for key, value in kwargs.items() if value is not None}
        checked = options.check(mode, {"device": self.owner.overrides.get("device")} | given)
        if unfit := [key for key in (*self.refused, "prompts") if checked.get(key)]:
            raise ArgumentError(f"{unfit[0]}= is not for {mode} with {self.path.name}. Leave it out.")
        return checked

    def train(self, **kwargs: Any) -> Scores | None:
        started_at, given, network, saved = clock.now(), self._checked("train", kwargs), self.network, {}
        if given.get("resume"):
            saved = read_weights_file(path := resume_path(str(self.path), given))
            if not isinstance(saved, dict) or saved.get("config", {}).get("family") != self.owner.task:
                raise ArgumentError(f"resume: {path} is from another kind of model. Give it as the model.")
            given, network = resumed_args(path, saved, given), self.network_type.open(saved, path)
        else:
            given = new_args(str(self.path), self._checked("train", network.config.train), given)
        if isinstance(given.get("pretrained"), str):
            raise ArgumentError(f"pretrained={given['pretrained']} is for detectors. Give the checkpoint as the model.")
        args = options.complete("train", self.defaults | given)
        trainer = self.owner.trainer = self._trainer_type()(network, args, self.owner.callbacks, started_at, saved)
        trainer.train()
        if not trainer.leads:
            return None
        self._hold(read_weights_file(trainer.best), trainer.best)
        scores: Scores = trainer.validator.metrics
        self.owner.metrics = scores
        return scores

    def val(self, **kwargs: Any) -> Scores:
        given = with_trained_data("val", self._checked("val", kwargs), self.run["train_args"])
        args = options.complete("val", self.defaults | given)
        validator = LanguageValidator(args, Hardware.for_args(args), get_save_dir(args), self.owner.callbacks)
        scores = self.owner.metrics = validator.run(lambda: self._score(validator))
        return scores

    def predict(self, source: Any = None, stream: bool = False, prompts: Any = None, **kwargs: Any) -> Any:
        args = options.complete("predict", self.defaults | self._checked("predict", kwargs))
        prompts = self.owner.overrides.get("prompts") if prompts is None else prompts
        if prompts is None or source is None or (isinstance(source, str) and not source.strip()):
            raise ArgumentError(
                'predict needs source= and prompts=, as in source=flight/ prompts="the van on the left".'
            )
        sentences = read_sentences(prompts)
        predictor = SimpleNamespace(args=args, callbacks=self.owner.callbacks, dataset=Source(source, args), results=[])
        results = _announced(predictor, self._results(sentences, predictor))
        return results if stream else collected(results)

    def save(self, filename: str | Path = "saved_model.pt") -> None:
        self.network.save(self.run, None, Path(filename))


def _announced(predictor: Any, results: Iterator[Any]) -> Iterator[Any]:
    with announcing(predictor, "on_predict"):
        yield from results
    if predictor.dataset.faults:
        raise UnreadableImagesError(predictor.dataset.faults)
