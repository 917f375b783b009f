"""What `predict` returns with `unknown=True`."""

from typing import Any, Self

import cv2
import numpy as np
from torch import Tensor
from ultralytics.engine.results import Results

BLACK, YELLOW = (0, 0, 0), (0, 230, 255)


class OpenSetResults(Results):
    """Ultralytics' `Results`, whose last class is `unknown`.

    Attributes:
        class_scores: (boxes, prompts), each box's score for every class but `unknown`.
        unknown_scores: (boxes,) in (0, 1). An object is unknown over 0.5.
    """

    def __init__(self, image: Any, path: str, names: dict[int, str], rows: Tensor | None = None) -> None:
        super().__init__(image, path, names, boxes=None if rows is None else rows[:, :6])
        self.class_scores: Any = None if rows is None else rows[:, 6:-1]
        self.unknown_scores: Any = None if rows is None else rows[:, -1]
        self._keys: tuple[str, ...] = (*self._keys, "class_scores", "unknown_scores")

    def new(self) -> Self:
        empty = type(self)(self.orig_img, self.path, self.names)
        empty.speed, empty.save_dir = self.speed, self.save_dir
        return empty

    def __getitem__(self, index: Any) -> Self:
        """One box keeps its row, as `boxes` does."""
        return super().__getitem__([index] if isinstance(index, int | np.integer) else index)

    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]:
        rows = zip(super().summary(normalize, decimals), self.unknown_scores.tolist(), strict=True)
        return [row | {"unknown_score": round(score, decimals)} for row, score in rows]

    def plot(self, conf: bool = True, line_width: float | None = None, *args: Any, **kwargs: Any) -> Any:
        """Unknowns get a frame of yellow and black dashes, which no class has."""
        image = np.array(self.orig_img if kwargs.get("img") is None else kwargs["img"], order="C")
        is_unknown = self.boxes.cls == len(self.names) - 1
        width = int(line_width or max(round(sum(image.shape) / 2 * 0.003), 2))
        for *corners, confidence, _ in self.boxes.data[is_unknown].tolist() if kwargs.get("boxes", True) else ():
            words = [self.names[len(self.names) - 1]] * kwargs.get("labels", True) + [f"{confidence:.2f}"] * conf
            _mark(image, list(map(round, corners)), " ".join(words), width)
        return Results.plot(self[~is_unknown], conf, line_width, *args, **kwargs | {"img": image})


def _mark(image: Any, corners: list[int], text: str, width: int) -> None:
    x1, y1, x2, y2 = corners
    cv2.rectangle(image, (x1, y1), (x2, y2), BLACK, width)
    for x, y in ((x, y) for x in range(x1, x2, 8 * width) for y in (y1, y2)):
        cv2.line(image, (x, y), (min(x + 3 * width, x2), y), YELLOW, width)
    for x, y in ((x, y) for y in range(y1, y2, 8 * width) for x in (x1, x2)):
        cv2.line(image, (x, y), (x, min(y + 3 * width, y2)), YELLOW, width)
    if text:
        thickness = max(width - 1, 1)
        across, high = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, width / 3, thickness)[0]
        left, foot = max(min(x1, image.shape[1] - across), 0), max(y1, high + 4)
        cv2.rectangle(image, (left, foot - high - 4), (left + across, foot), BLACK, -1)
        cv2.putText(image, text, (left, foot - 3), cv2.FONT_HERSHEY_SIMPLEX, width / 3, YELLOW, thickness, cv2.LINE_AA)
