"""From Cycles' passes to a photo, as a game engine shades it: textures, sky light, gloss, lamps and haze.

Tracing those would take dozens of rays a pixel to be free of noise. Images here are (3, height, width) linear RGB.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from yolo_uav.geo.camera import Camera
from yolo_uav.synth.rendering.blender import Passes, Planes
from yolo_uav.synth.scenes.grounds import noise
from yolo_uav.synth.scenes.light import Light
from yolo_uav.synth.scenes.world import World

LAMP_COLOUR = np.array([1.0, 0.78, 0.5], np.float32)[:, None, None]
LAMP_CELL_M = 0.5
FAR_M = 20_000
WHITE, TONE_STEPS = 4.0, 1 << 14
"""Light up to `WHITE` is looked up in a table of that many steps."""


def _tone_table() -> NDArray[np.float32]:
    """Linear up to a shoulder, and then to sRGB's levels."""
    light = np.linspace(0, WHITE, TONE_STEPS)
    return (255 * (light / (1 + light**3) ** (1 / 3)) ** (1 / 2.2)).astype(np.float32)


TONES = _tone_table()


class Texture:
    """An image on the ground about the origin, with smaller copies for what is far away."""

    def __init__(self, pixels: NDArray[np.float32], texel_m: float, border: int = cv2.BORDER_WRAP) -> None:
        self.levels, self.texel_m, self.border = [pixels], texel_m, border
        while len(self.levels[-1]) > 8:
            self.levels.append(np.asarray(cv2.resize(self.levels[-1], None, None, 0.5, 0.5, cv2.INTER_AREA)))

    def at(self, x_m: Planes, y_m: Planes, row_pixels_m: NDArray[np.float32]) -> Planes:
        """`row_pixels_m` is the size of a pixel on the ground, which a level camera makes the same along a row."""
        levels = np.log2(row_pixels_m / self.texel_m).round().clip(0, len(self.levels) - 1).astype(int)
        cuts, bands = [0, *np.flatnonzero(np.diff(levels)) + 1, len(levels)], []
        for start, end in pairwise(cuts):
            image, texel_m = self.levels[levels[start]], self.texel_m * 2.0 ** int(levels[start])
            columns, rows = (axis[start:end] / texel_m + (len(image) - 1) / 2 for axis in (x_m, y_m))
            bands.append(cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=self.border))
        found = np.concatenate(bands)
        return np.asarray(found if found.ndim == 2 else cv2.split(found), np.float32)


class Shader:
    """Develops the frames of one scene."""

    def __init__(self, rng: Generator, world: World, light: Light) -> None:
        self.world, self.light = world, light
        self.terrain = Texture(world.terrain.finished(), world.terrain.texel_m, cv2.BORDER_REFLECT)
        self.grit = Texture(noise(rng, 512, 512, 16, 1.0), 0.025)
        self.stains = Texture(noise(rng, 512, 512, 8, 0.8), 0.21)

    def photo(self, rng: Generator, passes: Passes, camera: Camera, time_s: float) -> NDArray[np.uint8]:
        """(height, width, 3) BGR."""
        light, (width, height) = self.light, camera.size_wh
        rays = camera.rays(np.arange(width), np.arange(height)[:, None])
        depth_m = passes.depth_m.clip(max=FAR_M)
        x, y, z = rays * depth_m + np.array(camera.position_m, np.float32)[:, None, None]
        gloss, glow, terrain = passes.finish

        fall = (-rays[2, :, 0]).clip(min=0.02)
        pixels_m = camera.position_m[2] / camera.focal_px / fall**1.4
        u, v = x + 0.7 * z, y + 0.6 * z  # So that walls get texture too.
        rough = self.grit.at(u, v, pixels_m) * (0.05 + (0.03 if self.world.ground.snow else 0.13) * terrain)
        rough += 0.075 * self.stains.at(u, v, pixels_m)
        texture = (1 + terrain * (self.terrain.at(x, y, pixels_m) - 1)) * (
            1 + rough * (passes.instances == 0) * (1 - gloss)
        )

        fill = _column(light.ambient) * ((0.72 + 0.28 * passes.normals[2]) * _openness(z, camera))
        if light.lamps:
            lamps = self._lamplight(time_s).at(x, y, pixels_m) * (1.2 - z / 7).clip(0, 1)
            fill += LAMP_COLOUR * (light.lamps * lamps * (0.7 + 0.3 * passes.normals[2]) + light.lamps * glow)
        image = (passes.sunlit * _column(light.sun) + passes.albedo * fill) * texture
        self._add_reflections(image, passes, rays)

        clear = np.exp(depth_m * (-1 / light.visibility_m)) * passes.solid
        image = image * clear + _column(light.horizon) * (passes.solid - clear)
        if (sky_rows := np.flatnonzero(passes.solid.min(1) < 1)).size:
            top = slice(sky_rows[-1] + 1)
            image[:, top] += self._sky(rays[:, top]) * (1 - passes.solid[top])
        return _expose(rng, image, light)

    def _sky(self, rays: Planes) -> Planes:
        light, rise = self.light, rays[2].clip(min=0.01)
        clouds = self.stains.at(4 * rays[0] / (rise + 0.1), 4 * rays[1] / (rise + 0.1), np.full(len(rise), 0.1, "f"))
        cloudless = 1 - (clouds * 0.4 + light.cloud_cover).clip(0, 1)
        return _column(light.horizon) + _column(light.zenith - light.horizon) * ((1 - np.exp(-4 * rise)) * cloudless)

    def _add_reflections(self, image: Planes, passes: Passes, rays: Planes) -> None:
        """Of the sky by Fresnel's law, and of the sun, on the few pixels that are glossy."""
        light, (rows, columns) = self.light, np.nonzero(passes.finish[0] > 0.02)
        view, normals = rays[:, rows, columns], passes.normals[:, rows, columns]
        view /= np.linalg.norm(view, axis=0)
        facing = (view * normals).sum(0)
        mirrored = view - 2 * facing * normals
        sky = light.horizon[:, None] + np.outer(light.zenith - light.horizon, mirrored[2].clip(0, 1) ** 0.5 * 0.7)
        sky *= (mirrored[2] * 4 + 0.7).clip(0.25, 1) * (0.07 + 0.6 * (1 - np.abs(facing).clip(max=1)) ** 4)
        glint = (light.to_sun @ mirrored).clip(0, 1) ** 40 * (passes.sunlit[1, rows, columns] > 0)
        image[:, rows, columns] += (sky + np.outer(light.sun, 0.3 * glint)) * passes.finish[0, rows, columns]

    def _lamplight(self, time_s: float) -> Texture:
        """Pools under the street lamps and ahead of the traffic."""
        world = self.world
        side = 16 * math.ceil(world.reach_m / LAMP_CELL_M / 8)
        broad, beams = np.zeros((2, side, side), np.float32)

        def cell(x: float, y: float) -> tuple[int, int]:
            return round(x / LAMP_CELL_M + side / 2), round(y / LAMP_CELL_M + side / 2)

        for spot in world.lamps_m:
            cv2.circle(broad, cell(*spot), round(5.5 / LAMP_CELL_M), (0.75,), -1)
        for vehicle in (vehicle for vehicle in world.vehicles if vehicle.lane):
            (x, y, heading), ahead_m = vehicle.pose(time_s), world.sizes_m[vehicle.shape][0] / 2 + 5.5
            middle = cell(x + ahead_m * math.cos(heading), y + ahead_m * math.sin(heading))
            cv2.ellipse(beams, middle, (10, 3), math.degrees(heading), 0, 360, (0.8,), -1)
        pools = cv2.stackBlur(broad, (33, 33)) + cv2.GaussianBlur(beams, (0, 0), 1.8)
        return Texture(pools.clip(min=0), LAMP_CELL_M, cv2.BORDER_CONSTANT)


def _column(colour: NDArray[np.float32]) -> Planes:
    return colour[:, None, None]


def _openness(heights_m: Planes, camera: Camera) -> Planes:
    """How much of the sky a pixel sees, guessed from how far it lies below its neighbours in the image."""
    low = heights_m.clip(0, 15)
    metre_px = camera.focal_px / camera.position_m[2] * max(math.sin(math.radians(-camera.pitch_deg)), 0.4)
    near, far = (cv2.blur(low, (int(min(metre_px * reach_m, 60)) * 2 + 3,) * 2) for reach_m in (0.5, 2.5))
    return np.asarray(1 - (0.6 * (near - low)).clip(0, 0.4) - (0.1 * (far - low)).clip(0, 0.25))


def _expose(rng: Generator, image: Planes, light: Light) -> NDArray[np.uint8]:
    """The camera: glare around lamps, a tone curve, a lens that softens the steps along edges, and noise."""
    photo = cv2.merge(list(image[::-1]))
    if light.lamps:
        photo += 0.35 * cv2.stackBlur((photo - 0.6).clip(min=0), (photo.shape[1] // 200 * 2 + 3,) * 2)
    photo = TONES.take((photo * ((TONE_STEPS - 1) / WHITE)).astype(np.int32), mode="clip")
    photo = cv2.GaussianBlur(photo, (3, 3), 0.62)
    photo += light.grain * rng.standard_normal((*photo.shape[:2], 1), np.float32)
    return np.asarray(cv2.convertScaleAbs(photo.clip(min=0)))
