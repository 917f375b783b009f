"""`benchmark`: a model's whole `predict` on this machine, by stage, in each runtime that can run it here."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from logging import WARNING
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from ultralytics.utils import LOGGER

from yolo_uav.engine.exports.formats import FORMATS, format_named
from yolo_uav.engine.hardware import Hardware
from yolo_uav.errors import ArgumentError, YOLOUAVError, hushed

FRAMES = 8
"""Of a folder, video or stream, only the first so many are timed."""
MIN_ROUNDS, MAX_ROUNDS, ENOUGH_S = 3, 30, 2.0
STAGES = ("preprocess", "inference", "postprocess")
DATA_KEYS = ("data", "root", "fraction", "split")
SCORED_KEYS = ("prompts", "imgsz", "tile", "overlap", "gsd", "iou", "device", "amp", "quantize", "modalities")
"""The arguments of `predict` that `val` shares."""


@dataclass(frozen=True)
class Benchmark:
    model: Any
    """A `YOLOUAV`."""
    hardware: Hardware
    predicting: Mapping[str, Any]
    """The arguments of `predict`."""
    data: Mapping[str, Any]
    """Those of `DATA_KEYS` that were given. They add each runtime's AP50, and INT8."""
    format: str | None

    def table(self) -> pd.DataFrame:
        """The exports are made in a temporary folder, so that none of the user's is replaced."""
        rows, left_out = {}, []
        with TemporaryDirectory() as folder:
            for title, runner in dict(self._runners(Path(folder))).items():
                LOGGER.info(f"Timing {title}")
                try:
                    with hushed(LOGGER, WARNING):
                        rows[title] = self._row(*runner(), Path(folder))
                except YOLOUAVError as error:
                    if self.format or not rows:
                        raise
                    left_out.append(f"{title} is left out. {error}")
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("runtime")
        shown = table.to_string(float_format="{:.1f}".format, formatters={"AP50": "{:.3f}".format}, index_names=False)
        unit = "call" if self.model.language_model else "image"
        LOGGER.info("\n".join([f"\nMilliseconds for each {unit}, in {self.hardware}:", shown, *left_out]))
        return table

    def _runners(self, folder: Path) -> Iterator[tuple[str, Callable[[], tuple[Any, dict[str, Any]]]]]:
        """Each gives a model and what to add to its arguments."""
        model = self.model
        yield model.model.file.runtime if model.exported else "PyTorch", lambda: (model, {})
        if model.exported or model.language_model:
            if self.format:
                raise ArgumentError(f"{Path(model.model_name).name} cannot be exported. Leave format= out.")
            return
        if self.hardware.precision != "fp32":
            yield "PyTorch fp32", lambda: (model, {"amp": False})
        for name, kind in FORMATS.items():
            if kind is format_named(self.format) if self.format else self.hardware.device.type in kind.devices:
                yield kind.runtime, partial(self._export, folder, format=name)
                if self.data and 8 in kind.precisions:
                    data = {key: value for key, value in self.data.items() if key != "split"}
                    yield f"{kind.runtime} INT8", partial(self._export, folder, format=name, quantize=8, **data)

    def _export(self, folder: Path, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        opened, network = type(self.model), self.model.model
        self.model.save(folder / "model.pt")
        # CLIP names a proposer's crops beside any export, so only other models need their new words in it.
        prompts = None if network.config.naming_encoder else self.predicting.get("prompts")
        path = opened(folder / "model.pt").export(prompts=prompts, device=self.predicting.get("device"), **arguments)
        return opened(path), {}

    def _row(self, model: Any, more: Mapping[str, Any], folder: Path) -> dict[str, float]:
        arguments = {**self.predicting, **more, "verbose": False}
        rounds: list[dict[str, float]] = []
        first, began = _timed(model, arguments), time.perf_counter()
        while len(rounds) < MIN_ROUNDS or (len(rounds) < MAX_ROUNDS and time.perf_counter() - began < ENOUGH_S):
            rounds.append(_timed(model, arguments))
        middle = sorted(rounds, key=lambda row: row["whole"])[len(rounds) // 2]
        row = {"first": first["whole"], **middle, "fps": 1000 / middle["whole"]}
        if self.data and not model.language_model:
            shared = {key: value for key, value in arguments.items() if key in SCORED_KEYS}
            row["AP50"] = model.val(**self.data, **shared, plots=False, project=folder).box.map50
        return row


def _timed(model: Any, arguments: Mapping[str, Any]) -> dict[str, float]:
    """One call. Its `rest` is the reading that no other image's inference hid, and the call's own setting up."""
    began = time.perf_counter()
    with closing(model.predict(**arguments, stream=True)) as stream:
        results = list(islice(stream, None if model.language_model else FRAMES))
    whole = (time.perf_counter() - began) * 1000
    if model.language_model:  # Its results are answers to sentences, and not images.
        return {"whole": whole}
    whole /= model.predictor.seen  # The last batch may have held more than was taken.
    stages = {stage: sum(result.speed[stage] for result in results) / len(results) for stage in STAGES}
    boxes = sum(map(len, results)) / len(results)
    return {**stages, "rest": whole - sum(stages.values()), "whole": whole, "boxes": boxes}
