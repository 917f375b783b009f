"""Users' glTF and OBJ models, as classes."""

import re
from collections.abc import Sequence
from pathlib import Path

from yolo_uav.data.formats.pairing import Finder
from yolo_uav.errors import BadFileError, MissingFileError
from yolo_uav.synth.rendering.blender import Blender, BlenderError
from yolo_uav.synth.scenes.world import Imported
from yolo_uav.text.names import name_key

SUFFIXES = (".glb", ".gltf", ".obj")
SHORTEST_M, LONGEST_M = 0.2, 60
MAX_MODEL_BYTES = 256 << 20
_LENGTH = re.compile(r"[ _-](\d+(?:\.\d+)?)m$", re.IGNORECASE)


def find_models(places: Sequence[str]) -> dict[str, list[Path]]:
    """Each class's files. A file is a class of its name, and within a given folder, so is each subfolder."""
    classes: dict[str, list[Path]] = {}
    spelling: dict[str, str] = {}
    for place in (Path(place).expanduser().absolute() for place in places):
        files = Finder().walk(place, SUFFIXES) if place.is_dir() else [place]
        if not files or not files[0].is_file() or files[0].suffix.lower() not in SUFFIXES:
            raise MissingFileError(f"models: {place} is no {', '.join(SUFFIXES)} file, nor a folder of them.")
        for file in files:
            if file.stat().st_size > MAX_MODEL_BYTES:
                raise BadFileError(f"{file} is over the limit of {MAX_MODEL_BYTES >> 20} MB. Simplify the model.")
            folders = file.relative_to(place).parts[:-1]
            name = " ".join((folders[0] if folders else _LENGTH.sub("", file.stem)).replace("_", " ").split())
            if not name_key(name):
                raise BadFileError(f"{file} has no name for its class. Rename it.")
            classes.setdefault(spelling.setdefault(name_key(name), name), []).append(file)
    return classes


def load_model(blender: Blender, path: Path) -> Imported:
    stated = _LENGTH.search(path.stem)
    try:
        length_m, width_m, height_m = blender.ask("load", path=str(path), length_m=stated and float(stated[1]))
    except BlenderError as error:
        remedy = "Debian's Blender needs `apt install python3-numpy`" if "numpy" in str(error) else "Export it again"
        raise BadFileError(f"{path}: {str(error).rstrip('.')}. {remedy}.") from None
    if not SHORTEST_M <= length_m <= LONGEST_M:
        raise BadFileError(
            f"{path} is {length_m:.3g} m long, and a model may be {SHORTEST_M} to {LONGEST_M} m. "
            f"Give its true length in its name, as in {_LENGTH.sub('', path.stem)}_4.5m{path.suffix}."
        )
    return Imported(path, (length_m, width_m, height_m))
