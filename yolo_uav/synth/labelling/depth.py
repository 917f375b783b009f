"""A depth image with what is known of its camera, and where on the ground that puts a pixel."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from yolo_uav.geo.camera import Camera

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
PROBES = 48
"""The ground is sought on a grid of so many points across."""
GROUND_SHARE = 0.4
FARTHEST_M = 5000.0


class Depth(NamedTuple):
    values: NDArray[np.number]
    unit_m: float
    step_m: float
    """How coarsely it is rounded."""
    limit_m: float
    """What is at least this far reads as this."""
    radial: bool = False
    """Measured along each ray, and not along the camera's axis."""


@dataclass(frozen=True, eq=False)
class View:
    depth: Depth
    camera: Camera

    def metres(self, pixels: Indices) -> Floats:
        """For indices into the flattened image."""
        found = self.depth.values.take(pixels).astype(np.float32) * self.depth.unit_m
        return np.where((found >= 0) & (found < FARTHEST_M), found, FARTHEST_M).clip(max=self.depth.limit_m)

    def _rays(self, pixels: Indices) -> Floats:
        rows, columns = np.divmod(pixels, self.camera.size_wh[0])
        rays = self.camera.rays(columns, rows)
        return rays / np.linalg.norm(rays, axis=0) if self.depth.radial else rays

    def spans(self, pixels: Indices, tallest_m: Floats) -> tuple[Floats, Floats]:
        """The middle (N, 3) of the stretch of its ray that each pixel may lie on, and half that stretch as a vector.

        Rounding makes it a short one. Past the limit of depth, it is wherever the ray is lower than `tallest_m`.
        """
        rays, metres, altitude_m = self._rays(pixels), self.metres(pixels), self.camera.position_m[2]
        near, far = metres - self.depth.step_m / 2, metres + self.depth.step_m / 2
        beyond, fall = far >= self.depth.limit_m, (-rays[2]).clip(min=1e-3)
        near = np.where(beyond, np.maximum(near, (altitude_m - tallest_m) / fall), near)
        far = np.where(beyond, np.maximum(near, altitude_m / fall), far)
        return np.float32(0.5) * (rays * (near + far)).T, np.float32(0.5) * (rays * (far - near)).T

    def levelled(self, background: NDArray[np.bool_], pitch_is_known: bool) -> "View":
        """With the pitch and altitude of the level plane that much of the `background` lies on, and none under.

        A stated altitude gives way to that, since a drone counts from where it took off.
        """
        (width, height), level = self.camera.size_wh, replace(self, camera=replace(self.camera, pitch_deg=0.0))
        stride = max(width // PROBES, 1)
        pixels = (np.arange(0, height, stride)[:, None] * width + np.arange(0, width, stride)).ravel()
        pixels = pixels[background.take(pixels) & (self.metres(pixels) < min(self.depth.limit_m, FARTHEST_M))]
        if not len(pixels):
            return self
        _, ahead, above = level._rays(pixels) * self.metres(pixels)
        best = (GROUND_SHARE * len(pixels) * pitch_is_known, self.camera.pitch_deg, self.camera.position_m[2])
        for pitch_deg in [self.camera.pitch_deg] if pitch_is_known else np.linspace(-90, 10, 201).tolist():
            pitch = math.radians(pitch_deg)
            drops = np.sort(-(ahead * math.sin(pitch) + above * math.cos(pitch)))
            floor = drops[int(len(drops) * 0.97)]
            best = max(best, (float((np.abs(drops - floor) < 0.5).sum()), float(pitch_deg), float(floor)))
        return replace(self, camera=replace(self.camera, pitch_deg=best[1], position_m=(0, 0, best[2])))
