"""A pinhole camera on a level gimbal. The world's axes are east, north and up, in metres."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669437999014
"""WGS 84."""


@dataclass(frozen=True)
class Camera:
    size_wh: tuple[int, int]
    fov_deg: float
    """From the image's left edge to its right."""
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    yaw_deg: float = 0.0
    """Clockwise from north."""
    pitch_deg: float = -90.0
    """Negative below the horizon, as a gimbal reports it."""

    @property
    def focal_px(self) -> float:
        return self.size_wh[0] / 2 / math.tan(math.radians(self.fov_deg) / 2)

    @property
    def axes(self) -> NDArray[np.float32]:
        """Rows of the image's right, its up, and the way back towards the viewer, in the world."""
        yaw, pitch = math.radians(self.yaw_deg), math.radians(self.pitch_deg)
        right = math.cos(yaw), -math.sin(yaw), 0.0
        back = -math.sin(yaw) * math.cos(pitch), -math.cos(yaw) * math.cos(pitch), -math.sin(pitch)
        return np.array([right, np.cross(back, right), back], np.float32)

    def rays(self, columns: NDArray[np.integer], rows: NDArray[np.integer]) -> NDArray[np.float32]:
        """(3, ...): the step in the world through each pixel's centre, for a metre of planar depth."""
        right = (columns.astype(np.float32) + 0.5 - self.size_wh[0] / 2) / self.focal_px
        up = (self.size_wh[1] / 2 - 0.5 - rows.astype(np.float32)) / self.focal_px
        return np.stack([right * x + (up * y - z) for x, y, z in self.axes.T])


def displaced(latitude_deg: float, longitude_deg: float, east_m: float, north_m: float) -> tuple[float, float]:
    """The latitude and longitude a short way from a place, on the plane that touches the ellipsoid there."""
    latitude = math.radians(latitude_deg)
    flattening = 1 - ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    across_m = EQUATOR_RADIUS_M / math.sqrt(flattening)
    along_m = across_m * (1 - ECCENTRICITY_SQUARED) / flattening
    east = east_m / (across_m * math.cos(latitude))
    return latitude_deg + math.degrees(north_m / along_m), longitude_deg + math.degrees(east)
