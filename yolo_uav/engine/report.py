"""Scores in the form that Ultralytics' users and loggers know: its metrics object, its table and its curves."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from ultralytics.utils.metrics import DetMetrics, plot_mc_curve, plot_pr_curve, smooth

from yolo_uav.metrics.detection import CocoScores
from yolo_uav.metrics.zero_shot import zero_shot_table
from yolo_uav.records import Sample

HEADER = f"{'Class':>22}{'Images':>11}{'Instances':>11}{'Box(P':>11}{'R':>11}{'mAP50':>11}{'mAP50-95)':>11}"


class UAVMetrics(DetMetrics):
    """Ultralytics' detection metrics with COCO's AP in them.

    Attributes:
        ap_by_size: AP50-95 for small, medium and large objects, as COCO defines them.
        zero_shot: With held-out classes, the figures of the zero-shot table by name; else empty.
    """

    def __init__(self, scores: CocoScores, samples: Sequence[Sample]) -> None:
        super().__init__(dict(enumerate(samples[0].names)))
        self.ap_by_size = scores.ap_by_size
        self.zero_shot: dict[str, float] = {}
        self.image_count = len(samples)
        counts = np.array([np.bincount(sample.class_ids, minlength=len(self.names)) for sample in samples])
        self.nt_per_class, self.nt_per_image = counts.sum(axis=0), (counts > 0).sum(axis=0)

        present = self.nt_per_class.nonzero()[0]
        thresholds, recalls = np.linspace(0, 1, 1000), np.linspace(0, 1, len(scores.confidence))
        precisions = scores.precision[0].T[present]
        # For each class and threshold, the last step of recall that boxes above the threshold reach.
        steps = (scores.confidence.T[present, None] > thresholds[:, None]).sum(axis=-1) - 1
        recall = recalls[steps.clip(min=0)]
        precision = np.where(steps < 0, 1.0, np.take_along_axis(precisions, steps.clip(min=0), axis=1))
        f1 = 2 * precision * recall / (precision + recall + 1e-16)
        best = smooth(f1.mean(axis=0), 0.1).argmax()
        at_best = (precision * (recall > 0))[:, best], recall[:, best], f1[:, best]
        by_recall = np.array([np.interp(thresholds, recalls, row) for row in precisions])
        self.box.nc = len(self.names)
        self.box.update((*at_best, scores.ap.T[present], present, precision, recall, f1, thresholds, by_recall))

    @property
    def results_dict(self) -> dict[str, float]:
        return super().results_dict | {f"metrics/{name}": value for name, value in self.zero_shot.items()}

    def table(self, by_class: bool) -> str:
        rows = [("all", self.image_count, self.nt_per_class.sum(), self.mean_results())]
        for place, class_id in enumerate(self.ap_class_index if by_class else ()):
            counts = self.nt_per_image[class_id], self.nt_per_class[class_id]
            rows.append((self.names[class_id], *counts, self.class_result(place)))
        lines = [f"{n:>22}{i:11}{o:11}" + "".join(f"{v:11.3f}" for v in values) for n, i, o, values in rows]
        if by_class:
            sizes = [f"{size} {ap:.3f}" for size, ap in self.ap_by_size.items() if not np.isnan(ap)]
            lines.append(f"mAP50-95 by object size: {', '.join(sizes)}")
        return "\n".join([*lines, *(["", zero_shot_table(self.zero_shot)] if self.zero_shot else [])])

    def plot(self, folder: Path, on_plot: Callable[..., None]) -> None:
        box, names = self.box, {place: self.names[class_id] for place, class_id in enumerate(self.ap_class_index)}
        plot_pr_curve(box.px, box.prec_values, box.all_ap, folder / "BoxPR_curve.png", names, on_plot)
        for label, curve in (("F1", box.f1_curve), ("Precision", box.p_curve), ("Recall", box.r_curve)):
            path = folder / f"Box{label if label == 'F1' else label[0]}_curve.png"
            plot_mc_curve(box.px, curve, path, names, ylabel=label, on_plot=on_plot)
