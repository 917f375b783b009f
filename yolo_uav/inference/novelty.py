"""How unlike the known classes an object is, by each of several scores, and where known objects end on each.

Shapes: N objects, C trained classes, D embedding width.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

TEMPERATURE, PAPER_THRESHOLD = 2.0, 0.8
"""Of the open-set paper's equations 2 and 3. It gives no temperature."""
SHRINKAGE = 0.1


class Evidence(NamedTuple):
    objectness: Tensor
    """(N,)"""
    logits: Tensor
    """(N, C): the log odds of each trained class against the background."""
    embeddings: Tensor
    """(N, D)"""

    @classmethod
    def unpacked(cls, columns: Tensor, classes: int) -> "Evidence":
        return cls(columns[:, 0], columns[:, 1 : 1 + classes], columns[:, 1 + classes :])


class Limit(NamedTuple):
    typical: float
    """The score of the median known object."""
    threshold: float
    power: float = 1.0
    """Raises an unknown's confidence, so that what the validation images' background holds stays faint."""

    def share(self, scores: Tensor) -> Tensor:
        """Scores brought to (0, 1), in their order: 0.5 at the threshold, and 0.1 for a typical known object."""
        beyond = 4 * (scores - self.threshold) / max(self.threshold - self.typical, 1e-6)
        return 0.5 + 0.5 * F.softsign(beyond)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What was measured on known objects. It is tensors and plain data, and part of a checkpoint."""

    means: Tensor
    """(classes that were found, D), whitened."""
    whitening: Tensor
    """(D, D)"""
    measured: Tensor
    """(C,) bool: the classes that were found."""
    limits: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)

    @classmethod
    def of_embeddings(cls, embeddings: Tensor, class_ids: Tensor, classes: int) -> "Calibration":
        """A Gaussian for each class, all of one shape (Lee et al. 2018), on unit vectors."""
        points, members = F.normalize(embeddings, dim=1).double(), F.one_hot(class_ids, classes).double()
        means = members.T @ points / members.sum(0).clamp(min=1)[:, None]
        offsets, measured = points - means[class_ids], members.sum(0) > 0
        variances, axes = torch.linalg.eigh(offsets.T @ offsets / len(points))
        whitening = axes / (variances + SHRINKAGE * variances.mean() + 1e-6).sqrt()
        return cls((means[measured] @ whitening).float(), whitening.float(), measured)

    def distance(self, evidence: Evidence) -> Tensor:
        """To the nearest class. An object of a class that was never found has none to be measured by."""
        points = F.normalize(evidence.embeddings, dim=1) @ self.whitening
        nearest = torch.cdist(points, self.means, compute_mode="donot_use_mm_for_euclid_dist").amin(1)
        best = evidence.logits.max(1)
        return (nearest * (self.measured[best.indices] | (best.values < -2))).log1p()


def _margin(evidence: Evidence, _: Calibration) -> Tensor:
    """The log odds against the best class, where its rivals are the other classes and the background."""
    best = evidence.logits.max(1, keepdim=True)
    rivals = evidence.logits.scatter(1, best.indices, 0)
    return ((rivals - best.values) / TEMPERATURE).logsumexp(1)


Score = Callable[[Evidence, Calibration], Tensor]
SCORES: dict[str, Score] = {
    "margin": _margin,
    "distance": lambda evidence, calibration: calibration.distance(evidence),
    "energy": lambda evidence, _: -evidence.logits.logsumexp(1),
    "objectness": lambda evidence, _: evidence.objectness * (-evidence.logits.amax(1)).sigmoid(),
    "msp": lambda evidence, _: 1 - (evidence.logits / TEMPERATURE).softmax(1).amax(1),
}
"""Each is higher for a stranger. `options` lists them for users, and makes True the first."""
PAPER_SCORE = "msp"
PAPER_LIMIT = Limit(0.0, 1 - PAPER_THRESHOLD)
UNCALIBRATED = Calibration(torch.zeros(0, 0), torch.zeros(0, 0), torch.zeros(0, dtype=torch.bool))


def limit_of(score: str, calibration: Calibration) -> Limit | None:
    if score == PAPER_SCORE:
        return PAPER_LIMIT
    return Limit(*calibration.limits[score]) if score in calibration.limits else None
