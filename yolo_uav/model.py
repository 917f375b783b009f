"""`YOLOUAV`, the Python front door."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar, cast

from ultralytics.cfg import get_save_dir
from ultralytics.engine.model import Model
from ultralytics.engine.results import Results
from ultralytics.utils import LOGGER

from yolo_uav import clock, options
from yolo_uav.catalogue import BUNDLED, SAMPLE, find_model
from yolo_uav.data.sensors import Sensors
from yolo_uav.engine.checkpoint import Checkpoint, read_weights_file
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.lanes import lane_count
from yolo_uav.engine.predictor import UAVPredictor
from yolo_uav.engine.runtime import Runtime
from yolo_uav.errors import ArgumentError, collected
from yolo_uav.nn.config import ModelConfig, with_bases
from yolo_uav.nn.families import build_network
from yolo_uav.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pandas import DataFrame

    from yolo_uav.data.merging import Datasets
    from yolo_uav.engine.inspection import Inspection
    from yolo_uav.engine.report import UAVMetrics

_FOLDER_KEYS = ("project", "name", "exist_ok")
LANGUAGE_FAMILIES = ("refer", "clip")
"""Their models are no detectors, and `yolo_uav.language` runs them."""
EXPORT_SUFFIXES = (".onnx", ".xml", ".torchscript", ".engine")
TRACK_CONF = 0.1
"""As in Ultralytics: the trackers keep an object through frames in which it is faint."""
Method = TypeVar("Method", bound=Callable[..., Any])


def _by_task(method: Method) -> Method:
    """A referring or retrieval model answers with its own method of that name."""

    @wraps(method)
    def chosen(self: "YOLOUAV", *args: Any, **kwargs: Any) -> Any:
        if self.language_model is None:
            return method(self, *args, **kwargs)
        if not hasattr(self.language_model, method.__name__):
            raise ArgumentError(f"{method.__name__} is for detectors. {Path(self.model_name).name} is not one.")
        return getattr(self.language_model, method.__name__)(*args, **kwargs)

    return cast(Method, chosen)


class YOLOUAV(Model):
    """A detector for drone and overhead imagery, used like Ultralytics' `YOLO`.

    Args:
        model: A checkpoint that `train` wrote, or a model YAML such as `uav-ovd.yaml`. Ultralytics' own
            YAMLs and checkpoints, such as `yolo26s.pt`, open too. The default comes with the package, and was
            trained on data that is for research and non-commercial use.

    Examples:
        >>> results = YOLOUAV().predict("harbour.jpg", prompts=["boat", "swimming pool"])
        >>> YOLOUAV("uav-ovd.yaml").train(data="nwpu.yaml", time=1)
    """

    overrides: dict[str, Any]
    """What lasts from call to call: the device of `to` and the prompts of `set_classes`."""
    language_model: Any = None
    exported = False

    def __init__(self, model: str | Path = BUNDLED, task: str | None = None, verbose: bool = False) -> None:
        options.check("predict", {"task": task})
        super().__init__(find_model(model), verbose=verbose)

    def _new(self, cfg: str, task: str | None = None, verbose: bool = False) -> None:
        values = with_bases(Path(cfg))
        if values.get("family") in LANGUAGE_FAMILIES:
            self._hold_language_model({"config": values}, cfg)
        else:
            self._hold(Checkpoint.untrained(ModelConfig.from_dict(values, Path(cfg))), cfg)

    def _load(self, weights: str, task: str | None = None) -> None:
        path = Path(weights)
        if path.is_dir() or path.suffix.lower() in EXPORT_SUFFIXES:
            from yolo_uav.engine.exports import open_export

            self._hold(open_export(path), weights)
            self.exported, self.overrides["prompts"] = True, self.model.prompts
            return
        content = read_weights_file(path)
        config = content.get("config") if isinstance(content, dict) else None
        if isinstance(config, dict) and config.get("family") in LANGUAGE_FAMILIES:
            self._hold_language_model(content, weights)
        else:
            self._hold(Checkpoint.from_content(content, path), weights)

    def _hold_language_model(self, content: dict[str, Any], origin: str) -> None:
        from yolo_uav.language import open_model

        self.model_name = self.ckpt_path = origin
        self.language_model = open_model(content, self)

    def _hold(self, checkpoint: Checkpoint, origin: str) -> None:
        self.checkpoint, self.model, self.task = checkpoint, checkpoint.network, "detect"
        self.model_name = self.ckpt_path = origin
        self.overrides = {key: value for key, value in self.overrides.items() if key == "device"}
        self.predictor: UAVPredictor | None = None

    @property
    def names(self) -> dict[int, str]:
        """The classes that `predict` looks for: those of `set_classes`, else the trained ones."""
        if self.language_model:
            return dict(self.language_model.names)
        return dict(enumerate(self.overrides.get("prompts") or self.model.vocabulary.names))

    @_by_task
    def set_classes(self, classes: Any) -> None:
        """Look for these classes from now on, like `prompts=` but lasting. None goes back to the trained ones."""
        prompts = options.check("predict", {"prompts": classes}).get("prompts")
        self.model.resolve(prompts)
        self.overrides["prompts"] = prompts

    @_by_task
    def predict(self, source: Any = None, stream: bool = False, **kwargs: Any) -> list[Results] | Iterator[Results]:
        """Return a `Results` for each image or frame of `source`, in its own pixels; with `stream`, one at a time."""
        return self._results("predict", source, stream, kwargs)

    @_by_task
    def track(
        self, source: Any = None, stream: bool = False, persist: bool = False, **kwargs: Any
    ) -> list[Results] | Iterator[Results]:
        """Like `predict`, with an identity for each object. With `persist`, the last call's tracks go on."""
        return self._results("track", source, stream, kwargs, persist)

    def _results(
        self, mode: str, source: Any, stream: bool, kwargs: dict[str, Any], persist: bool = False
    ) -> list[Results] | Iterator[Results]:
        given = options.check("predict", {"source": source, **self.overrides, **_given(kwargs)})
        if (source := given.pop("source", None)) is None or (isinstance(source, str) and not source.strip()):
            raise ArgumentError(f"{mode} needs source=, such as an image, a video or a folder.")
        if mode == "track":
            given.setdefault("conf", TRACK_CONF)
        args, previous = self._complete("predict", given), self.predictor
        args.mode, hardware = mode, Hardware.for_args(args)
        if "batch" not in given and hardware.is_cpu:
            args.batch = lane_count()
        if not self.checkpoint.trained_on:
            self._adopt(args.prompts)
        if self.predictor and self.predictor.model.hardware == hardware:
            runtime = self.predictor.model
        else:
            runtime = Runtime(self.model, hardware)
        predictor = UAVPredictor(runtime, self.checkpoint, args, self.callbacks)
        if previous and all(getattr(previous.args, key) == getattr(args, key) for key in _FOLDER_KEYS):
            predictor.share_folder(previous)
        if previous and persist:
            predictor.go_on_from(previous)
        self.predictor = predictor
        results = predictor.results_of(source)
        return results if stream else collected(results)

    def _complete(self, mode: str, given: dict[str, Any]) -> Any:
        return options.complete(mode, {"iou": self.model.config.iou} | given)

    def _adopt(self, prompts: list[str] | None) -> None:
        """Let a model that is straight from its YAML run, as it would if it had been trained on `prompts`."""
        if not prompts:
            raise ArgumentError(
                f"{Path(self.model_name).name} is untrained. Train it, or give a checkpoint as the model."
            )
        if tuple(prompts) != self.model.vocabulary.names:
            LOGGER.warning(f"{Path(self.model_name).name} is untrained, so its boxes are random.")
            self.model = build_network(self.model.config, Vocabulary.build(prompts, self.model.text_encoder))
            self.checkpoint, self.predictor = replace(self.checkpoint, network=self.model), None

    @_by_task
    def val(self, **kwargs: Any) -> "UAVMetrics":
        """Score the model on a dataset, by default the one that it was trained on."""
        from yolo_uav.engine.validator import UAVValidator

        args, datasets, sensors = self._labelled("val", {**self.overrides, **_given(kwargs)})
        hardware, samples = Hardware.for_args(args), datasets.read(args.split, args.fraction)
        if not self.checkpoint.trained_on:
            self._adopt(args.prompts or list(datasets.spec.names))
        validator = UAVValidator(args, hardware, get_save_dir(args), self.callbacks)
        self.metrics = validator.validate(replace(self.checkpoint, sensors=sensors), datasets.spec, samples)
        return self.metrics

    @_by_task
    def calibrate(self, **kwargs: Any) -> Path:
        """Set the thresholds of `unknown=True` on a dataset's objects of the model's classes. `train` does so itself.

        The model keeps them, and is written with them to a new file in a run folder, which is returned.
        """
        from yolo_uav.data.subsets import SINGLE_CLASS, as_single_class
        from yolo_uav.engine.validator import UAVValidator, trained_words

        self._needs_weights("calibrate")
        args, datasets, sensors = self._labelled(
            "calibrate", {"device": self.overrides.get("device"), **_given(kwargs)}
        )
        words = {SINGLE_CLASS: SINGLE_CLASS} if args.single_cls else trained_words(self.checkpoint, datasets.spec)
        if not words:
            raise ArgumentError(f"{args.data} has none of this model's classes. Give data= that has some of them.")
        folder = get_save_dir(args, args.name or "calibrate")
        validator = UAVValidator(args, Hardware.for_args(args), folder, self.callbacks)
        samples = datasets.read(args.split, args.fraction)
        calibration = validator.calibrate(
            replace(self.checkpoint, sensors=sensors), as_single_class(samples) if args.single_cls else samples, words
        )
        if not calibration.limits:
            raise ArgumentError(f"The model finds too few objects in {args.data}. Fine-tune it, or give more images.")
        self.checkpoint = replace(self.checkpoint, calibration=calibration)
        self.save(path := folder / f"{Path(self.model_name).stem}-calibrated.pt")
        LOGGER.info(f"Calibrated on {', '.join(words)}. To use it: yolo_uav predict unknown model={path}")
        return path

    def _labelled(self, mode: str, kwargs: dict[str, Any]) -> tuple[Any, "Datasets", Sensors]:
        """A pass over labelled images: its arguments, its datasets (by default training's), and how to read them."""
        from yolo_uav.data.merging import Datasets
        from yolo_uav.engine.resuming import with_trained_data

        given = with_trained_data(mode, options.check(mode, kwargs), self.checkpoint.train_args)
        args = self._complete("export" if mode == "export" else "val", given)
        datasets = Datasets.load(args.data, args.root)
        sensors = self.checkpoint.sensors.only(args.modalities).laid_out_as(
            datasets.spec.sensors, datasets.spec.yaml_path
        )
        return args, datasets.using([modality.name for modality in sensors.running]), sensors

    @_by_task
    def train(self, **kwargs: Any) -> "UAVMetrics | None":
        """Train, or with `resume` continue an interrupted run. The model then holds the run's best weights."""
        started_at = clock.now()
        from yolo_uav.engine.resuming import new_args, resume_path, resumed_args
        from yolo_uav.engine.trainer import UAVTrainer

        self._needs_weights("train")
        given = options.check("train", {"device": self.overrides.get("device"), **kwargs})
        if given.get("resume"):
            checkpoint = Checkpoint.load(path := resume_path(self.model_name, given))
            given = resumed_args(path, vars(checkpoint), given)
        else:
            checkpoint = self.checkpoint
            recipe = options.check("train", checkpoint.network.config.train)
            start = given.get("pretrained", recipe.get("pretrained", True))
            if "lr0" in recipe and (isinstance(start, str) or (start and checkpoint.trained_on)):
                recipe["lr0"] = round(recipe["lr0"] * self.model.fine_tuning_rate, 10)
            given = new_args(self.model_name, recipe, given)
        self.trainer = UAVTrainer(checkpoint, self._complete("train", given), self.callbacks, started_at)
        self.trainer.train()
        if not self.trainer.leads:  # Among several processes, only the first validates and saves.
            return None
        self._hold(self.trainer.result, str(self.trainer.best))
        self.metrics = self.trainer.validator.metrics
        return self.metrics

    @_by_task
    def export(self, **kwargs: Any) -> str:
        """Write the model for another runtime, beside its checkpoint, and return the path. `YOLOUAV` opens it."""
        from yolo_uav.engine.exports import export_model

        self._needs_weights("export")
        given = options.check("export", {**self.overrides, **_given(kwargs)})
        args = self._labelled("export", given)[0] if given.get("quantize") == 8 else self._complete("export", given)
        if not self.checkpoint.trained_on:
            self._adopt(args.prompts)
        return str(export_model(self.checkpoint, Path(self.model_name), args, self.callbacks))

    @_by_task
    def embed_prompts(self, prompts: Any) -> tuple[Any, list[str]]:
        """The `text` input of an export with `text_input=True`, and for each of its rows the prompt that it answers."""
        from yolo_uav.engine.exports import text_rows

        return text_rows(self.model, options.check("predict", {"prompts": prompts})["prompts"])

    def benchmark(self, source: Any = None, format: str | None = None, **kwargs: Any) -> "DataFrame":
        """Time `predict` on `source`, or on the sample frame, by stage. Return a row for each runtime.

        `format` leaves only that one beside PyTorch. With `data`, each is scored too, and INT8 is among them.
        """
        from yolo_uav.engine.benchmark import DATA_KEYS, Benchmark

        given = self.overrides | _given(kwargs)
        data = options.check("val", {key: given.pop(key) for key in DATA_KEYS if key in given})
        hardware = Hardware.for_args(options.complete("predict", options.check("predict", given | {"prompts": None})))
        return Benchmark(self, hardware, given | {"source": SAMPLE if source is None else source}, data, format).table()

    def _needs_weights(self, mode: str) -> None:
        if self.exported:
            raise ArgumentError(
                f"{Path(self.model_name).name} is an export, which can only predict, val and track. To {mode}, give "
                "the checkpoint that it came from."
            )

    @_by_task
    def save(self, filename: str | Path = "saved_model.pt") -> None:
        """Write the model as a checkpoint. The classes of `set_classes` are not part of it."""
        self._needs_weights("save")
        replace(self.checkpoint, training=None).save(Path(filename))

    def info(self, detailed: bool = False, verbose: bool = True, imgsz: Any = None) -> str:
        """Log and return a line on the model's size, scale and classes."""
        millions = sum(parameter.numel() for parameter in self.model.parameters()) / 1e6
        size = "an export" if self.exported else f"{millions:.1f}M parameters"
        if self.language_model:
            summary = self.language_model.network.summary()
        else:
            summary = f"{self.checkpoint.scaling}, classes: {', '.join(self.model.vocabulary.names) or 'none'}"
        line = f"{Path(self.model_name).name}: {size}, {summary}"
        if verbose:
            LOGGER.info(line)
        return line

    def fuse(self, verbose: bool = True, imgsz: Any = None) -> "YOLOUAV":
        """Return the model as it is: `predict` and `val` always run a fused copy."""
        return self

    def _unavailable(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ArgumentError("This method of Ultralytics' is not available for yolo_uav's models.")

    embed = load = reset_weights = tune = _unavailable


def check(**kwargs: Any) -> "Inspection":
    """Report on the dataset `data`: counts, box sizes, the scale that training will use, and every fault."""
    from yolo_uav.data.spec import load_spec
    from yolo_uav.engine.inspection import inspect_dataset

    args = options.complete("check", options.check("check", kwargs))
    if not args.data:
        raise ArgumentError("check needs data=, such as data=mine.yaml.")
    return inspect_dataset(load_spec(args.data, args.root), get_save_dir(args))


def _given(kwargs: dict[str, Any]) -> dict[str, Any]:
    """`prompts=None` in a call must not undo `set_classes`."""
    return {key: value for key, value in kwargs.items() if value is not None}
