"""From the name of a model to its file: the user's, one that we ship, or one of stock Ultralytics'."""

import re
from importlib.util import find_spec
from pathlib import Path

from yolo_uav.errors import MissingFileError
from yolo_uav.files import find_file

BUNDLED = "uav-yolo-n.pt"
SAMPLE = Path(__file__).with_name("sample.jpg")
"""A frame that `synth` rendered, which the bundled weights have not trained on."""


def find_model(name: str | Path, what: str = "Model") -> Path:
    """A stock YAML keeps the name that holds its scale, so the path may not exist; `yaml_behind` gives its file."""
    if (folder := Path(name).expanduser()).is_dir() and any(folder.glob("*.xml")):  # An export for OpenVINO.
        return folder.absolute()
    try:
        return find_file(name, what, "cfg", "weights")
    except MissingFileError:
        path = Path(name).expanduser()
        source = yaml_behind(path)
        if source.is_file():
            return path.absolute() if source.parent == path.parent else Path(path.name.lower())
        if path.suffix == ".pt" and path.name == str(name):
            from yolo_uav.hub import fetch_stock

            if weights := fetch_stock(path.name):
                return weights
        raise


def yaml_behind(path: Path) -> Path:
    """The file that `path` stands for. As in Ultralytics, yolo26s.yaml is scale s of yolo26.yaml."""
    if path.is_file() or path.suffix.lower() not in (".yaml", ".yml"):
        return path
    unscaled = re.sub(r"(?<=\d)[nslmx]", "", path.name, count=1)
    candidates = [path.with_name(unscaled)]
    if path.name == str(path):
        shipped = {file.name: file for file in _stock_folder().glob("*/*.yaml")}
        candidates += [shipped.get(name.lower(), path) for name in (path.name, unscaled)]
    return next(filter(Path.is_file, candidates), path)


def _stock_folder() -> Path:
    """Found without importing Ultralytics, which takes seconds."""
    package = find_spec("ultralytics")
    assert package and package.origin
    return Path(package.origin).parent / "cfg" / "models"
