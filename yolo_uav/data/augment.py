"""Random changes to a training crop. The fields are Ultralytics' arguments of the same names."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Augmentation:
    scale: float | tuple[float, float] = 0.0
    degrees: float = 0.0
    shear: float = 0.0
    translate: float = 0.0
    fliplr: float = 0.0
    flipud: float = 0.0
    mosaic: float = 0.0
    hsv_h: float = 0.0
    hsv_s: float = 0.0
    hsv_v: float = 0.0
    bgr: float = 0.0

    def linear_map(self, rng: np.random.Generator) -> NDArray[np.float64]:
        """A 2x2 matrix that zooms, turns, shears and flips.

        Where both flips are allowed the image has no up, so its axes are swapped too. That gives all four quarter
        turns, which unlike other angles keep upright boxes tight.
        """
        zooms = (1 - self.scale, 1 + self.scale) if isinstance(self.scale, int | float) else self.scale
        angle = np.radians(rng.uniform(-self.degrees, self.degrees))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        shear_x, shear_y = np.tan(np.radians(rng.uniform(-self.shear, self.shear, 2)))
        flips = np.diag(np.where(rng.random(2) < (self.fliplr, self.flipud), -1.0, 1.0))
        if rng.random() < min(self.fliplr, self.flipud):
            flips = flips[::-1]
        return flips @ np.array([[1, shear_x], [shear_y, 1]]) @ turn * max(rng.uniform(*zooms), 0.05)

    def recolour(self, image: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
        """Shift a BGR image's hue, scale its saturation and brightness, and perhaps reverse its channels."""
        if self.hsv_h or self.hsv_s or self.hsv_v:
            hue, saturation, value = rng.uniform(-1, 1, 3) * (self.hsv_h, self.hsv_s, self.hsv_v)
            levels = np.arange(256)
            table = np.stack([(levels + round(hue * 180)) % 180, levels * (1 + saturation), levels * (1 + value)], -1)
            shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table.clip(0, 255).astype(np.uint8)[None])
            image = np.asarray(cv2.cvtColor(shifted, cv2.COLOR_HSV2BGR))
        return image[..., ::-1].copy() if rng.random() < self.bgr else image
