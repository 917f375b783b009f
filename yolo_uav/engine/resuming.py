"""What a call takes from a model: its recipe for a new run, its run's arguments on `resume`, and its data for `val`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yolo_uav.data.merging import portable_data, roots_exist
from yolo_uav.errors import ArgumentError, MissingFileError
from yolo_uav.files import portable_name

MAY_CHANGE_ON_RESUME = {
    *("amp", "batch", "cache", "data", "device", "epochs", "patience", "plots", "root", "save_period", "time"),
    *("unknown", "val", "verbose", "voc07", "workers"),
}


def resume_path(model_name: str, given: Mapping[str, Any]) -> Path:
    path = Path(model_name if given["resume"] is True else str(given["resume"])).expanduser().absolute()
    if path.suffix != ".pt" or not path.is_file():
        raise MissingFileError(f"resume: {path} is no checkpoint. Give the run's weights/last.pt as the model.")
    return path


def new_args(model_name: str, recipe: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a run that starts afresh. `recipe` holds those of the model's YAML."""
    if "data" not in recipe | given:
        raise ArgumentError("train needs data=, such as data=nwpu.yaml.")
    return recipe | given | {"model": portable_name(Path(model_name))}


def resumed_args(path: Path, saved: Mapping[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of the run whose checkpoint holds `saved`, with those that may change."""
    if saved["training"] is None:
        cause = "is from a run that finished, or is not its last.pt"
        if saved.get("trained_on") and not saved["train_args"]:
            cause = "is from Ultralytics, whose runs `yolo train resume` continues"
        raise ArgumentError(f"{path} {cause}. To fine-tune it, drop resume.")
    before = {"weather": 0.0} | saved["train_args"]  # Version 0.1.0 stored none, and had none.
    if fixed := [k for k, v in given.items() if k not in {*MAY_CHANGE_ON_RESUME, "resume"} and v != before.get(k)]:
        raise ArgumentError(f"{fixed[0]}= cannot change when a run resumes. Leave it out, or start a new run.")
    if "epochs" in given:
        given = {"time": None} | given
    folder = path.parent.parent if path.parent.name == "weights" else path.parent
    place = {"model": str(path), "save_dir": str(folder), "project": str(folder.parent), "name": folder.name}
    root = before["root"] if before.get("root") and roots_exist(before["root"]) else None
    return before | {"device": None, "root": root} | given | place | {"resume": True}


def with_trained_data(mode: str, given: dict[str, Any], trained: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of a pass over labelled images, which by default are those of training."""
    inherited = ["single_cls"] if "data" in given else ["single_cls", "data", "classes"]
    if not given.get("data", trained.get("data")):
        raise ArgumentError(f"{mode} needs data=, such as data=nwpu.yaml.")
    same_data = "data" not in given or portable_data(given["data"]) == trained.get("data")
    if same_data and trained.get("root") and roots_exist(trained["root"]):
        inherited.append("root")
    return {key: trained[key] for key in inherited if key in trained} | given
