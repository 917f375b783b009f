"""The sun, the sky and the air of one scene. Colours are linear RGB."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

LIGHTS = ("day", "dusk", "night")
Colour = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Light:
    to_sun: NDArray[np.float32]
    sun: Colour
    ambient: Colour
    horizon: Colour
    zenith: Colour
    cloud_cover: float
    visibility_m: float
    """The distance over which haze takes all but 1/e of the light."""
    lamps: float
    """From 0 by day to 1 at night."""
    grain: float
    """The sensor's noise, in levels of 255."""

    @classmethod
    def drawn(cls, rng: Generator, kind: str, altitude_m: float) -> "Light":
        """`altitude_m` is the highest of the flights, from which the ground must still show through the haze."""
        elevation = math.radians(rng.uniform(8, 16) if kind == "dusk" else rng.uniform(28, 72))
        azimuth, cloud = rng.uniform(0, math.tau), rng.random() ** 3
        to_sun = math.cos(elevation) * math.cos(azimuth), math.cos(elevation) * math.sin(azimuth), math.sin(elevation)
        sun, ambient, horizon, zenith, lamps, grain = {
            "day": ((1.4, 1.3, 1.13), (0.25, 0.30, 0.39), (0.72, 0.80, 0.90), (0.17, 0.34, 0.72), 0.0, 1.0),
            "dusk": ((1.6, 0.9, 0.45), (0.26, 0.27, 0.37), (0.80, 0.52, 0.36), (0.13, 0.19, 0.38), 0.25, 1.8),
            "night": ((0.018, 0.024, 0.04), (0.012, 0.016, 0.028), (0.012, 0.015, 0.026), (0.002, 0.003, 0.01), 1, 3.5),
        }[kind]
        exposure = rng.uniform(0.8, 1.2)
        sky = np.array([ambient, horizon, zenith])
        sky = sky + cloud * 0.8 * (np.mean([ambient, horizon, horizon], 1, keepdims=True) - sky)
        sky[0] *= 1 + 1.3 * cloud
        colours = (np.vstack([np.multiply(sun, 1 - 0.8 * cloud), sky]) * exposure).astype(np.float32)
        visibility_m = max(altitude_m * 4, 260) * math.exp(3.4 * rng.random() ** 0.6)
        return cls(np.array(to_sun, np.float32), *colours, cloud, visibility_m, lamps, grain)  # type: ignore[call-arg]
