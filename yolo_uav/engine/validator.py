"""`val`: score what `predict` would return, matching prompts to the dataset's classes by name."""

import time
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ultralytics.utils import LOGGER, colorstr

from yolo_uav.data.spec import DataSpec
from yolo_uav.data.subsets import as_single_class, find_classes, held_out_classes, keep_classes
from yolo_uav.engine.calibration import CALIBRATION_CONF, calibrated, check_open_set
from yolo_uav.engine.callbacks import Callbacks, announcing
from yolo_uav.engine.checkpoint import Checkpoint
from yolo_uav.engine.defaults import CONF
from yolo_uav.engine.findings import STAGES, Findings, Pass
from yolo_uav.engine.hardware import Hardware
from yolo_uav.engine.report import HEADER, UAVMetrics
from yolo_uav.engine.runtime import Runtime
from yolo_uav.engine.val_files import save_plots, save_predictions
from yolo_uav.errors import ArgumentError, suggest
from yolo_uav.inference.novelty import Calibration
from yolo_uav.metrics.detection import CocoScores, coco_scores
from yolo_uav.metrics.open_set import open_set_scores, with_unknown
from yolo_uav.metrics.protocols import PROTOCOLS, voc2007_scores
from yolo_uav.metrics.zero_shot import zero_shot_scores
from yolo_uav.records import Sample
from yolo_uav.text.names import name_key


class UAVValidator:
    """Has the attributes that Ultralytics' `on_val_*` callbacks and loggers read.

    `prompts` always holds, for each class that is to be scored, the words that ask for it.
    """

    def __init__(self, args: Any, hardware: Hardware, save_dir: Path, callbacks: Callbacks) -> None:
        self.args, self.hardware, self.save_dir, self.callbacks = args, hardware, save_dir, callbacks
        self.device = hardware.device
        self.plots: dict[Path, Any] = {}
        self.speed, self.described = dict.fromkeys(STAGES, 0.0), False

    def validate(self, checkpoint: Checkpoint, spec: DataSpec, samples: Sequence[Sample]) -> UAVMetrics:
        """Score a checkpoint on a whole split, with the table for held-out classes if there are some, and report."""
        runtime, prompts = Runtime(checkpoint.network, self.hardware), self._prompts(checkpoint, spec)
        # The second call gives the classes that are scored their numbers in the dataset back.
        scored = keep_classes(samples, list(prompts), "ignore" if self.args.unknown else "background")
        samples = keep_classes(scored, spec.names, "background")
        score_set = self._open_set if self.args.unknown else self._closed_set
        return self.report(checkpoint, spec, score_set(runtime, checkpoint, spec, samples, prompts))

    def _closed_set(
        self, runtime: Runtime, checkpoint: Checkpoint, spec: DataSpec, samples: list[Sample], prompts: dict[str, str]
    ) -> Findings:
        """Held-out classes are prompted like the others, and get the zero-shot table."""
        vocabulary = checkpoint.network.vocabulary
        if self.args.single_cls:
            own = {} if self.args.prompts else {name: name for name in vocabulary.names}
            return self.score(runtime, checkpoint, as_single_class(samples), own or prompts)
        if not checkpoint.network.config.text and (new := [w for w in prompts.values() if not vocabulary.find(w)]):
            LOGGER.warning(f"This closed-set model was not trained on {', '.join(new)}, which will score 0.")
        findings = self.score(runtime, checkpoint, samples, prompts)
        base, novel = self._base_and_novel(checkpoint, spec, findings.metrics.ap_class_index.tolist())
        if novel:
            alone = self._novel_alone(runtime, checkpoint, findings, novel)
            findings.metrics.zero_shot = zero_shot_scores(findings.metrics.coco, base, novel, alone)
        return findings

    def _open_set(
        self, runtime: Runtime, checkpoint: Checkpoint, spec: DataSpec, samples: list[Sample], prompts: dict[str, str]
    ) -> Findings:
        """Held-out classes are not prompted, and their objects are the unknown ones."""
        base, novel = self._base_and_novel(checkpoint, spec, range(len(spec.names)))
        known = {name: word for name, word in prompts.items() if spec.names.index(name) not in novel}
        check_open_set(list(known), self.args.single_cls)
        if neither := [name for name in known if spec.names.index(name) not in base]:
            LOGGER.warning(f"The model was not trained on {', '.join(neither)}. To score as unknown, add to holdout=.")
        samples = with_unknown(samples, novel)
        findings = self.score(runtime, checkpoint, samples, known)
        if any(len(spec.names) in sample.class_ids for sample in samples):
            judged = [np.column_stack(pair) for pair in zip(findings.rows, findings.unknown_scores, strict=True)]
            findings.metrics.open_set = open_set_scores(samples, judged)
        return findings

    def _novel_alone(
        self, runtime: Runtime, checkpoint: Checkpoint, findings: Findings, novel: list[int]
    ) -> CocoScores:
        """Scores from prompting with the `novel` classes alone, on the images that hold one."""
        holding = [index for index, sample in enumerate(findings.samples) if np.isin(sample.class_ids, novel).any()]
        samples, rows = [findings.samples[i] for i in holding], [findings.rows[i] for i in holding]
        # Only these two let one prompt take a box from another. Otherwise a second pass would find the same.
        if self.args.agnostic_nms or max(map(len, rows)) >= self.args.max_det:
            unseen = {name: findings.prompts[name] for name in (samples[0].names[class_id] for class_id in novel)}
            rows = self.find(runtime, checkpoint, samples, unseen, "ZSD").rows
        return coco_scores(samples, rows)

    def report(self, checkpoint: Checkpoint, spec: DataSpec, findings: Findings) -> UAVMetrics:
        """Add the scores by other protocols, log them all, and write the files that the arguments ask for."""
        args, metrics = self.args, self._holding(findings)
        # Only the publisher's layout has sequences, and the ignored regions that its protocol needs.
        published = spec.format in PROTOCOLS and findings.samples[0].sequence is not None
        if published and len(findings.prompts) == len(spec.names) and not args.single_cls:
            metrics.official = PROTOCOLS[spec.format](*findings.named)
        if args.voc07:
            metrics.official |= voc2007_scores(findings.samples, findings.rows)
        LOGGER.info(metrics.table(by_class=args.verbose))
        LOGGER.info("Speed: " + ", ".join(f"{ms:.1f}ms {stage}" for stage, ms in self.speed.items()) + " per image")
        if args.plots or args.save_json or args.save_txt or args.save_visdrone:
            self.save_dir.mkdir(parents=True, exist_ok=True)
            save_predictions(self.save_dir, findings, args)
            if args.plots:
                save_plots(self.save_dir, findings, checkpoint.sensors, self._on_plot)
                self.confusion_matrix = metrics.confusion_matrix
            LOGGER.info(f"Results saved to {colorstr('bold', self.save_dir)}")
        return metrics

    def score(
        self,
        runtime: Runtime,
        checkpoint: Checkpoint,
        samples: Sequence[Sample],
        prompts: dict[str, str],
        calibrating: bool = False,
    ) -> Findings:
        """`find`, between the callbacks of a validation. It sets `metrics`."""
        if not any(len(sample.class_ids) for sample in samples):
            raise ArgumentError(
                f"The {self.args.split} images hold no object to score. Check their labels and classes=."
            )
        with announcing(self, "on_val"):
            self._holding(findings := self.find(runtime, checkpoint, samples, prompts, HEADER, calibrating))
        return findings

    def _holding(self, findings: Findings) -> UAVMetrics:
        self.metrics, self.names, self.speed = findings.metrics, findings.metrics.names, findings.speed
        self.metrics.save_dir = self.save_dir
        return self.metrics

    def find(
        self,
        runtime: Runtime,
        checkpoint: Checkpoint,
        samples: Sequence[Sample],
        prompts: dict[str, str],
        title: str | None,
        calibrating: bool = False,
    ) -> Findings:
        """With `calibrating`, which needs a trained word for each of the samples' classes, they have `sightings`."""
        args, network, names = self.args, runtime.network, samples[0].names
        findings = Findings(samples, prompts, open_set=bool(args.unknown))
        asked = {name: word for name, word in prompts.items() if network.config.text or network.vocabulary.find(word)}
        if not asked:
            findings.rows = [np.zeros((0, 6), np.float32)] * len(samples)
            findings.unknown_scores = [np.zeros(0, np.float32)] * len(samples)
            return findings
        # Where a dataset has both vehicles and cars, its cars are no vehicles, unless the user prompts for them so.
        resolved = network.resolve(list(asked.values()), () if args.prompts else (*names, *asked.values()))
        pipeline = runtime.pipeline(
            resolved, checkpoint.scaling, args, None, checkpoint.calibration, checkpoint.sensors
        )
        if title and not self.described:
            LOGGER.info(f"Validating in {self.hardware}: {pipeline}")
            self.described = True
        each_class = replace(pipeline.selection, conf=CALIBRATION_CONF, agnostic_nms=False)
        evidence = runtime.with_evidence(replace(pipeline, selection=each_class), resolved) if calibrating else None
        # After the prompts' classes comes `unknown`.
        class_ids = np.array([*(0 if args.single_cls else names.index(name) for name in asked), len(names) - 1])
        Pass(pipeline, class_ids, args.batch, partial(announcing, self, "on_val_batch"), evidence).fill(findings, title)
        return findings

    def calibrate(self, checkpoint: Checkpoint, samples: Sequence[Sample], words: dict[str, str]) -> Calibration:
        """Measure the objects of `samples`, given the `words` that lead each of their classes to a trained one."""
        runtime, samples = Runtime(checkpoint.network, self.hardware), keep_classes(samples, list(words), "ignore")
        silent = UAVValidator(copy(self.args), self.hardware, self.save_dir, callbacks={})
        silent.args.conf = CONF  # Its rows are not scored, and faint ones would cost their masks.
        findings = silent.find(runtime, checkpoint, samples, words, "Calibrating unknowns", calibrating=True)
        return calibrated(findings.sightings, len(runtime.network.names))

    def _prompts(self, checkpoint: Checkpoint, spec: DataSpec) -> dict[str, str]:
        vocabulary = checkpoint.network.vocabulary
        prompts = {name: name for name in spec.names} | trained_words(checkpoint, spec)
        if self.args.prompts:
            by_key = {name_key(word): name for name in spec.names for word in (name, *spec.synonyms[name])}
            by_class = {found: name for name in spec.names if (found := vocabulary.find(name))}
            prompts = {}
            for word in self.args.prompts:
                name = by_key.get(name_key(word)) or by_class.get(vocabulary.find(word))
                if name is None:
                    hint = suggest(word, spec.names) or f" Add it to {spec.synonyms_path} if it is a synonym of one."
                    raise ArgumentError(f"The prompt '{word}' is no class of {spec.yaml_path.name}.{hint}")
                if prompts.setdefault(name, word) != word:
                    raise ArgumentError(f"The prompts '{prompts[name]}' and '{word}' are both '{name}'. Remove one.")
        if self.args.classes:
            wanted = find_classes(self.args.classes, spec.names, "classes")
            prompts = {name: word for name, word in prompts.items() if name in wanted}
        return prompts

    def _base_and_novel(
        self, checkpoint: Checkpoint, spec: DataSpec, class_ids: Iterable[int]
    ) -> tuple[list[int], list[int]]:
        """Of some classes, those that the model has seen, and the held-out ones that it has not."""
        held = held_out_classes(self.args.holdout, spec) if self.args.holdout else checkpoint.holdout
        scored = {class_id: spec.names[class_id] for class_id in class_ids}
        words = {i: (name, *spec.synonyms[name], *spec.contested.get(name, ())) for i, name in scored.items()}
        base = [class_id for class_id in words if any(map(checkpoint.has_seen, words[class_id]))]
        named = [class_id for class_id in words if set(map(name_key, held)) & set(map(name_key, words[class_id]))]
        if seen := [spec.names[class_id] for class_id in named if class_id in base]:
            LOGGER.warning(f"The model has been trained on {', '.join(seen)}, which therefore count as base classes.")
        if held and not named:
            LOGGER.warning("No held-out class was among the objects scored, so there is no table for them.")
        return base, [class_id for class_id in named if class_id not in base]

    def _on_plot(self, path: Path, data: Any = None) -> None:
        self.plots[path] = {"data": data, "timestamp": time.time()}


def trained_words(checkpoint: Checkpoint, spec: DataSpec) -> dict[str, str]:
    """For each class that the model was trained on, its name or else the synonym that the model knows it by."""
    find = checkpoint.network.vocabulary.find
    return {name: word for name in spec.names if (word := next(filter(find, (name, *spec.synonyms[name])), None))}
