"""Time whole `predict` calls with ten prompts beside Ultralytics' open-vocabulary models, and each side's INT8 export.

Usage: python benchmarks/predict_speed.py CHECKPOINT PHOTO WORK_FOLDER [DATA.yaml ROOT]

A UAV-OVD checkpoint meets YOLO-World-L, and any other YOLO-World-S and YOLOE-26s. The peers have random weights, which
take as long as trained ones. With a dataset, OpenVINO's INT8 exports run too.
"""

import shutil
import sys
from pathlib import Path
from typing import Any

import cv2
import torch
from turns import Run, race

from yolo_uav import YOLOUAV
from yolo_uav.engine.hardware import Hardware, cores

SIDE_PX, PROMPTS = 800, 10
PEERS = {
    "detr": {"YOLO-World-L": "yolov8l-worldv2.yaml"},
    "yolo": {"YOLO-World-S": "yolov8s-worldv2.yaml", "YOLOE-26s": "yoloe-26s.yaml"},
}


def ours(model: YOLOUAV, **arguments: Any) -> Run:
    return lambda source: model.predict(source, verbose=False, **arguments)[0]


def peer_file(architecture: str, photo: str, work: Path) -> Path:
    """Its norms take the photo's statistics, or its maps would fade to denormal numbers, which are slow."""
    from ultralytics import YOLO

    model, names = YOLO(architecture), [f"class {number}" for number in range(PROMPTS)]
    network, text = model.model, torch.nn.functional.normalize(torch.randn(1, PROMPTS, 512), dim=-1)
    if "world" in architecture:
        network.txt_feats, network.names, network.model[-1].nc = text, dict(enumerate(names)), PROMPTS
    else:
        network.set_classes(names, text)
    for norm in network.eval().modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.train().momentum = 1.0
    with torch.no_grad():
        network(torch.from_numpy(cv2.resize(cv2.imread(photo), (320, 320))).permute(2, 0, 1)[None] / 255)
    model.save(path := work / architecture.replace(".yaml", ".pt"))
    return path


def peer(path: Path, threads: int, hardware: Hardware | None = None) -> Run:
    """With `hardware`, in our precision and memory layout."""
    from ultralytics import YOLO

    model, low = YOLO(path, task="detect"), hardware is not None and hardware.precision != "fp32"
    arguments = {"channels_last": True, "quantize": 16 if low and not hardware.is_cpu else None} if hardware else {}

    def run(source: Any) -> Any:
        torch.set_num_threads(threads)
        with torch.autocast("cpu", torch.bfloat16, enabled=low and hardware.is_cpu):
            return model.predict(source, imgsz=SIDE_PX, verbose=False, **arguments)[0]

    return run


def peer_in_int8(path: Path, photo: str) -> Path:
    from ultralytics import YOLO

    if not (export := path.with_name(f"{path.stem}_int8_openvino_model")).exists():
        (images := path.parent / "images").mkdir(exist_ok=True)
        shutil.copy(photo, images)
        (data := path.parent / "photo.yaml").write_text(f"train: images\nval: images\nnc: {PROMPTS}\n")
        YOLO(path).export(format="openvino", imgsz=SIDE_PX, quantize=8, data=data)
    return export


def ours_in_int8(model: YOLOUAV, work: Path, data: str, root: str) -> YOLOUAV:
    name = Path(model.model_name).stem
    if not (export := work / f"{name}_int8_openvino_model").exists():
        model.save(work / f"{name}.pt")
        YOLOUAV(work / f"{name}.pt").export(format="openvino", quantize=8, data=data, root=root)
    return YOLOUAV(export)


def main(checkpoint: str, photo: str, folder: str, *dataset: str) -> None:
    from ultralytics.utils import NUM_THREADS

    (work := Path(folder)).mkdir(parents=True, exist_ok=True)
    model = YOLOUAV(checkpoint)
    family, prompts = model.model.config.family, list(model.names.values())[:PROMPTS]
    model.predict(photo, verbose=False, imgsz=64)
    hardware, models = model.predictor.model.hardware, {"ours": model}
    if dataset:
        models["ours, OpenVINO INT8"] = ours_in_int8(model, work, *dataset)
    runs = {name: ours(own, prompts=prompts, imgsz=SIDE_PX) for name, own in models.items()}
    for name, architecture in PEERS[family].items():
        path = peer_file(architecture, photo, work)
        runs[f"{name}, defaults ({NUM_THREADS} thread)"] = peer(path, NUM_THREADS)
        runs[f"{name}, every core"] = peer(path, cores())
        runs[f"{name}, every core, {hardware.precision}, channels-last"] = peer(path, cores(), hardware)
        if dataset:
            runs[f"{name}, OpenVINO INT8"] = peer(peer_in_int8(path, photo), cores())
    pixels = cv2.imread(photo)
    race(f"{SIDE_PX} x {SIDE_PX}", runs, cv2.resize(pixels, (SIDE_PX, SIDE_PX)), rounds=3 if family == "detr" else 9)
    if family == "yolo":
        forms = {"": {}, ", tile=False": {"tile": False}}
        runs = {
            name + form: ours(own, prompts=prompts, **forms[form]) for name, own in models.items() for form in forms
        }
        race("640 x 512", runs, cv2.resize(pixels, (640, 512)), rounds=15)


if __name__ == "__main__":
    main(*sys.argv[1:])
