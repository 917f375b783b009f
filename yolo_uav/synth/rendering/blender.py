"""Finding Blender, and talking to it in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from collections import deque
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import OpenEXR
from numpy.typing import NDArray

from yolo_uav.errors import MissingFileError, YOLOUAVError
from yolo_uav.geo.camera import Camera
from yolo_uav.synth.scenes.light import Light
from yolo_uav.synth.scenes.world import Imported, World

SCRIPT = Path(__file__).with_name("inside_blender.py")
ANSWER = "@yolo_uav "
HOW_TO_GET = (
    "Install Blender 3.4 or later (`apt install blender`, or from blender.org) so that `blender` is on the PATH, or "
    "`pip install bpy` in an environment of its own. blender= or YOLO_UAV_BLENDER names that program or Python."
)
_LAYERS = {
    "sunlit": ("Combined.R", "Combined.G", "Combined.B"),
    "solid": ("Combined.A",),
    "albedo": ("DiffCol.R", "DiffCol.G", "DiffCol.B"),
    "normals": ("Normal.X", "Normal.Y", "Normal.Z"),
    "finish": ("finish.R", "finish.G", "finish.B"),
    "depth_m": ("Depth.Z",),
    "instances": ("IndexOB.X",),
}
_NAMES_SINCE_5 = {"Diffuse Color": "DiffCol", "Object Index": "IndexOB"}
Planes = NDArray[np.float32]


class BlenderError(YOLOUAVError):
    """Blender refused a request, or stopped."""


class Passes(NamedTuple):
    """What Cycles traced, each (height, width) or (3, height, width)."""

    sunlit: Planes
    """The albedo under a white sun, with its shadows."""
    solid: Planes
    """0 for the sky."""
    albedo: Planes
    normals: Planes
    """East, north and up."""
    finish: Planes
    """The `gloss`, `glow` and `terrain` of the paint."""
    depth_m: Planes
    """Along the camera's axis."""
    instances: Planes
    """A vehicle's place in `World.vehicles`, counted from 1."""

    @classmethod
    def read(cls, path: Path) -> "Passes":
        found = {}
        with OpenEXR.File(str(path), separate_channels=True) as file:
            for full_name, channel in (item for part in file.parts for item in part.channels.items()):
                layer, letter = full_name.split(".")[-2:]
                found[f"{_NAMES_SINCE_5.get(layer, layer)}.{letter}"] = channel.pixels
            planes = [np.array([found[name] for name in names], np.float32) for names in _LAYERS.values()]
        return cls(*(plane[0] if len(plane) == 1 else plane for plane in planes))


def find_blender(named: str | None = None) -> list[str]:
    """The command that runs our script in the program or Python that is named, or else that can be found."""
    named = named or os.environ.get("YOLO_UAV_BLENDER")
    program = shutil.which(os.path.expanduser(named or "blender"))  # noqa: PTH111  pathlib's would drop a `./`.
    if program is None and not named and find_spec("bpy"):
        program = sys.executable
    if program is None:
        raise MissingFileError(f"{f'{named} is no program' if named else 'Blender was not found'}. {HOW_TO_GET}")
    program = str(Path(program).absolute())
    if Path(program).name.lower().startswith("python"):
        return [program, "-I", str(SCRIPT)]
    return [
        program,
        "--background",
        "--factory-startup",
        "-noaudio",
        "--python-exit-code",
        "1",
        "--python",
        str(SCRIPT),
    ]


class Blender:
    """One running Blender, which ends when its standard input closes, and so never outlives us."""

    def __init__(self, command: list[str], scratch: Path) -> None:
        self.command, self.scratch = command, scratch
        # A distribution's Blender takes its Python's library from the first `python3.x` on the PATH, such as ours.
        path = os.pathsep.join([str(Path(command[0]).parent), os.environ.get("PATH", "")])
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=inherited | {"PATH": path, "TMPDIR": str(scratch)},
            encoding="utf-8",
            errors="replace",
        )

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError):
            self.process.communicate()

    def ask(self, action: str, **arguments: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        said: deque[str] = deque(maxlen=2)
        with suppress(BrokenPipeError):  # What it said before it stopped is the better message.
            self.process.stdin.write(json.dumps([action, arguments]) + "\n")
            self.process.stdin.flush()
        for line in self.process.stdout:
            if line.startswith(ANSWER):
                answer = json.loads(line.removeprefix(ANSWER))
                if "error" in answer:
                    raise BlenderError(f"Blender could not {action}: {answer['error']}")
                return answer["result"]
            said.extend(filter(None, [line.strip()]))
        remedy = HOW_TO_GET if action == "start" else "Run the same command again to continue."
        raise BlenderError(f"{self.command[0]} stopped with status {self.process.wait()} ({' '.join(said)}). {remedy}")

    def build(self, world: World, light: Light) -> None:
        shapes: list[str | list[int]] = []
        with (path := self.scratch / "scene.bin").open("wb") as file:
            for shape in world.shapes:
                if isinstance(shape, Imported):
                    shapes.append(str(shape.path))
                    continue
                vertices, triangles, paints = shape.arrays()
                arrays = vertices, triangles, paints[:, :4], paints[:, 4:], paints[:, 7] > 0
                shapes.append([file.write(array.tobytes()) for array in arrays])
        numbers = {id(vehicle): number for number, vehicle in enumerate(world.vehicles, 1)}
        things = [[t.shape, t.pose(0), t.colour, t.scale, numbers.get(id(t), 0)] for t in world.things]
        self.ask("build", arrays=str(path), shapes=shapes, things=things, to_sun=light.to_sun.tolist())

    def render(self, world: World, camera: Camera, time_s: float, path: Path) -> None:
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = camera.axes.T, camera.position_m
        moved = [[index, thing.pose(time_s)] for index, thing in enumerate(world.things) if thing.lane and time_s]
        self.ask("render", path=str(path), matrix=matrix.tolist(), fov_deg=camera.fov_deg, moved=moved)
