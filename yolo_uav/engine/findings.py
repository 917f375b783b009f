"""One pass of a detector over labelled images, which serves scoring and calibration alike."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.utils import TQDM

from yolo_uav.data.masks import RunLengths, patch_of
from yolo_uav.data.subsets import keep_classes
from yolo_uav.engine.calibration import Sightings, sightings_in
from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.report import UAVMetrics
from yolo_uav.inference.pipeline import Pipeline, Prepared
from yolo_uav.inference.selection import Selection
from yolo_uav.metrics.detection import Rows
from yolo_uav.metrics.masks import mask_ap
from yolo_uav.records import Detections, Sample

STAGES = ("preprocess", "inference", "loss", "postprocess")


@dataclass(eq=False)
class Findings:
    """Each list has an entry for each sample, or is empty if the pass does not give that."""

    samples: Sequence[Sample]
    prompts: dict[str, str]
    """For each class that was asked for, the words."""
    open_set: bool
    """Whether the samples' last class is `unknown`."""
    rows: list[Rows] = field(default_factory=list)
    """Their classes are numbered as the samples' are."""
    unknown_scores: list[NDArray[np.float32]] = field(default_factory=list)
    masks: list[list[RunLengths]] = field(default_factory=list)
    shown_masks: list[NDArray[np.float32]] = field(default_factory=list)
    """The logits of the masks that are confident enough to be plotted."""
    sightings: list[Sightings] = field(default_factory=list)
    speed: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    """Milliseconds per image."""

    @cached_property
    def named(self) -> tuple[Sequence[Sample], list[Rows]]:
        """The samples and the rows, without the class `unknown`."""
        if not self.open_set:
            return self.samples, self.rows
        known = self.samples[0].names[:-1]
        return keep_classes(self.samples, known, "background"), [rows[rows[:, 5] < len(known)] for rows in self.rows]

    @cached_property
    def metrics(self) -> UAVMetrics:
        metrics = UAVMetrics(*self.named)
        metrics.speed = self.speed
        if self.masks:
            metrics.mask_ap = mask_ap(self.samples, self.rows, self.masks)
        return metrics


@dataclass(frozen=True)
class _WithEvidence(Selection):
    """A view's plain rows, filled up with NaN, and then those of `evidence`."""

    evidence: Selection = field(kw_only=True)

    def __call__(self, detections: Detections, size_wh: tuple[int, int]) -> Tensor:
        plain, examined = super().__call__(detections, size_wh), self.evidence(detections, size_wh)
        return torch.cat([F.pad(plain, (0, examined.shape[1] - plain.shape[1]), value=torch.nan), examined])


@dataclass(frozen=True)
class Pass:
    pipeline: Pipeline
    class_ids: NDArray[np.int64]
    """Of the samples, for each class of the pipeline."""
    batch: int
    announcing: Callable[[], AbstractContextManager[None]]
    """Stands around each batch."""
    evidence: Pipeline | None = None
    """Gives the `sightings`. Its candidates include those of `pipeline`, so that the network runs once for both."""

    def fill(self, findings: Findings, title: str | None) -> None:
        inferring = self.pipeline
        if self.evidence:
            both = _WithEvidence(**vars(self.pipeline.selection), evidence=self.evidence.selection)
            inferring = replace(self.evidence, selection=both)
        samples, seconds, clock = iter(findings.samples), np.zeros(3), time.perf_counter()
        with TQDM(total=len(findings.samples), desc=title, disable=title is None) as bar:
            for batch in self._prepared_ahead(findings.samples):
                with self.announcing():
                    times = [clock, time.perf_counter()]
                    found = inferring.infer(batch)
                    times.append(time.perf_counter())
                    for image, own in zip(batch, found, strict=True):
                        self._add(findings, next(samples), image, own)
                    seconds += np.diff([*times, clock := time.perf_counter()])
                bar.update(len(batch))
        each_ms = seconds * 1000 / len(findings.samples)
        findings.speed.update(zip(("preprocess", "inference", "postprocess"), each_ms, strict=True))

    def _add(self, findings: Findings, sample: Sample, image: Prepared, found: list[Tensor]) -> None:
        if self.evidence:
            examined = [rows[~rows[:, 6].isnan()] for rows in found]
            findings.sightings.append(sightings_in(sample, self.evidence.finish(image, examined)))
            found = [rows[rows[:, 6].isnan(), :6] for rows in found]
        whole_rows = self.pipeline.finish(image, found)
        rows = whole_rows.numpy()[:, :6].copy()
        rows[:, 5] = self.class_ids[rows[:, 5].astype(int)]
        findings.rows.append(rows)
        if findings.open_set:
            findings.unknown_scores.append(whole_rows.numpy()[:, -1].copy())
        if (logits := self.pipeline.masks(image, whole_rows)) is not None:
            grids = zip(logits.numpy(), rows[:, :4], strict=True)
            findings.masks.append([patch_of(*grid, sample.size_wh).run_lengths(sample.size_wh) for grid in grids])
            findings.shown_masks.append(logits.numpy()[rows[:, 4] > CONF])

    def _prepared_ahead(self, samples: Sequence[Sample]) -> Iterator[list[Prepared]]:
        """Yield batches while threads decode the next one."""

        def prepared(sample: Sample) -> Prepared:
            return self.pipeline.prepare(self.pipeline.sensors.stack_of(sample), sample.flight)

        with ThreadPoolExecutor(min(self.batch, 8)) as pool:
            waiting: Iterator[Prepared] | None = None
            for start in range(0, len(samples) + self.batch, self.batch):
                started = pool.map(prepared, samples[start : start + self.batch])
                if waiting:
                    yield list(waiting)
                waiting = started
