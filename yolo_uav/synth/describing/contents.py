"""What can be said for certain of one labelled image.

An object is where the centre of its box is. Shapes: N objects, M doubtful boxes, C classes.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from yolo_uav.records import Sample
from yolo_uav.synth.describing.wording import noun
from yolo_uav.text.names import name_key

Area = tuple[float, float, float, float]
"""x1, y1, x2, y2 as shares of the image."""
WHOLE: Area = (0, 0, 1, 1)
_PLACES = "top left, top centre, top right, middle left, centre, middle right, bottom left, bottom centre, bottom right"
PLACES: dict[str, Area] = {
    name: (index % 3 / 3, index // 3 / 3, (index % 3 + 1) / 3, (index // 3 + 1) / 3)
    for index, name in enumerate(_PLACES.split(", "))
}


def narrower_classes(names: Sequence[str], parents: Mapping[str, Sequence[str]]) -> list[list[int]]:
    """For each class, the others that its word also fits: its children, and for `truck` a `box truck`."""
    nouns = [noun(name).one.lower().replace("-", " ") for name in names]
    ending_in: dict[str, list[int]] = {}
    for index, words in enumerate(map(str.split, nouns)):
        for start in range(len(words)):
            ending_in.setdefault(name_key("".join(words[start:])), []).append(index)
    numbers = {name: index for index, name in enumerate(names)}
    for parent, children in parents.items():
        ending_in.setdefault(name_key(noun(parent).one), []).extend(numbers[child] for child in children)
    return [sorted(set(ending_in.get(name_key(word), ())) - {index}) for index, word in enumerate(nouns)]


class Contents:
    def __init__(self, sample: Sample, narrower: Sequence[Sequence[int]]) -> None:
        self.sample, self.class_ids, self.narrower = sample, sample.class_ids, narrower
        self.boxes = sample.boxes_xyxy.astype(float) / (sample.size_wh * 2)
        self.centres = (self.boxes[:, :2] + self.boxes[:, 2:]) / 2
        self._ignored = sample.ignored_xyxy.astype(float) / (sample.size_wh * 2)
        self._doubtful: dict[int, NDArray[np.float64]] = {}

    @cached_property
    def present(self) -> list[int]:
        """The classes that it holds, the most common first."""
        classes, counts = np.unique(self.class_ids, return_counts=True)
        return list(classes[np.argsort(-counts, kind="stable")].tolist())

    def inside(self, area: Area, margin: float = 0.0) -> NDArray[np.bool_]:
        """(N,). A `margin` widens the area, or if negative narrows it, except along the image's own edges."""
        low, high = np.array(area[:2]), np.array(area[2:])
        return np.asarray(
            ((self.centres >= low - margin * (low > 0)) & (self.centres < high + margin * (high < 1))).all(1)
        )

    def doubtful(self, class_id: int) -> NDArray[np.float64]:
        """(M, 4): where there may be more that the class's word fits than its own boxes say."""
        if class_id not in self._doubtful:
            kin = self.narrower[class_id]
            hidden = self.sample.ignored_classes[:, [class_id, *kin]].any(1)
            unlabelled = np.array([WHOLE] * (class_id not in self.sample.labelled)).reshape(-1, 4)
            parts = self._ignored[hidden], self.boxes[np.isin(self.class_ids, kin)], unlabelled
            self._doubtful[class_id] = np.concatenate(parts)
        return self._doubtful[class_id]

    def is_exact(self, class_id: int, area: Area = WHOLE) -> bool:
        boxes = self.doubtful(class_id)
        return not ((boxes[:, 2:] > area[:2]) & (boxes[:, :2] < area[2:])).all(1).any()

    @property
    def is_complete(self) -> bool:
        """Whether every object of every class has its box."""
        return not len(self._ignored) and len(self.sample.labelled) == len(self.sample.names)
