"""Train the bundled weights/uav-yolo-n.pt. docs/model-card.md describes the result.

Usage: python recipes/uav_yolo_n.py DATA_FOLDER WORK_FOLDER STEPS
DATA_FOLDER holds VisDrone/, HIT-UAV/ and NWPU_VHR-10/.
"""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import yaml

from yolo_uav import YOLOUAV
from yolo_uav.catalogue import BUNDLED
from yolo_uav.data.merging import Datasets
from yolo_uav.data.scaling import resize, scaled_size
from yolo_uav.files import shipped_folder
from yolo_uav.records import EVERY_CLASS, Sample

DATASETS = {"visdrone.yaml": "VisDrone", "hit-uav.yaml": "HIT-UAV", "nwpu.yaml": "NWPU_VHR-10"}
PRIVATE_ARGUMENTS = ("data", "root", "model", "project", "name", "save_dir")
IGNORED = "ignored region"
CALIBRATION_IMAGES = 250
WHOLE_VIEW = {"large_px": 48, "whole_factor": 0.5}
"""The datasets differ in scale, so all but small objects are also looked for at half size."""
TURNED_SHARE = 0.6
"""NWPU's images come a second time, turned and at this size, at which its longest objects fit in a crop."""


def turned(sample: Sample, path: Path) -> Sample:
    size_wh = scaled_size(sample.size_wh, TURNED_SHARE)
    cv2.imwrite(str(path), cv2.transpose(resize(cv2.imread(str(sample.path)), size_wh, cv2.INTER_AREA)))
    boxes = sample.boxes_xyxy[:, [1, 0, 3, 2]] * TURNED_SHARE
    return replace(sample, images={"rgb": path}, size_wh=size_wh[::-1], boxes_xyxy=boxes)


def annotations(image: int, sample: Sample) -> Iterator[dict[str, object]]:
    parts = (sample.boxes_xyxy, sample.class_ids), (sample.ignored_xyxy, sample.ignored_class_ids)
    for crowd, (boxes, class_ids) in enumerate(parts):
        for (x1, y1, x2, y2), class_id in zip(boxes.tolist(), class_ids.tolist(), strict=True):
            yield {"image_id": image, "category_id": class_id, "bbox": [x1, y1, x2 - x1, y2 - y1], "iscrowd": crowd}


def write_joint_dataset(data: Path, work: Path) -> Path:
    """One COCO dataset, in which a class without boxes in an image is absent from it.

    `data=a.yaml,b.yaml` would leave it open whether a street holds ships, and the model would learn nothing against it.
    """
    datasets = Datasets.load(",".join(DATASETS), ",".join(str(data / folder) for folder in DATASETS.values()))
    spec = datasets.spec
    categories = dict(enumerate(spec.names)) | {EVERY_CLASS: IGNORED}
    for split in ("train", "val"):
        samples = datasets.read(split)
        if split == "train":
            # VisDrone's large frames would otherwise fill three quarters of the crops.
            thermal, overhead = (
                [s for s in samples if s.path.is_relative_to(data / DATASETS[name])]
                for name in ("hit-uav.yaml", "nwpu.yaml")
            )
            samples += thermal + [turned(sample, work / f"{n}.png") for n, sample in enumerate(overhead)]
        content = {
            "images": [{"id": n, "file_name": os.path.relpath(s.path, data)} for n, s in enumerate(samples)],
            "categories": [{"id": n, "name": name} for n, name in categories.items()],
            "annotations": [row for n, sample in enumerate(samples) for row in annotations(n, sample)],
        }
        (work / f"{split}.json").write_text(json.dumps(content))
    synonyms = {name: list(words) for name, words in spec.synonyms.items()}
    synonyms["car"].append("automobile")  # Merging drops it, since NWPU gives it to `vehicle`.
    parents = {name: list(children) for name, children in spec.parents.items()} | {"other vehicle": ["truck", "bus"]}
    places = {"path": str(work), "format": "coco", "train": "train.json", "val": "val.json", "images": str(data)}
    classes = {"names": list(spec.names), "ignore": [IGNORED], "synonyms": synonyms, "parents": parents}
    path = work / "joint.yaml"
    path.write_text(yaml.safe_dump(places | classes))
    return path


def main(data: Path, work: Path, steps: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model, joint = YOLOUAV("uav-yolo-n.yaml"), write_joint_dataset(data, work)

    def plan(trainer: Any) -> None:
        """Unlike `time=`, a number of steps gives the same run on any machine."""
        trainer.schedule.epochs = steps / trainer.schedule.steps_per_epoch

    model.add_callback("on_pretrain_routine_end", plan)
    # The last weights are kept, so no validation image chooses them.
    model.train(data=joint, freeze=2, tile=256, val=False, fraction=[1.0, 8], project=work)
    last = YOLOUAV(model.trainer.last)
    last.checkpoint = replace(last.checkpoint, scaling=replace(last.checkpoint.scaling, **WHOLE_VIEW))
    last.calibrate(data=joint, fraction=[1.0, CALIBRATION_IMAGES], project=work)
    trained = last.checkpoint
    public = {key: value for key, value in trained.train_args.items() if key not in PRIVATE_ARGUMENTS}
    replace(trained, train_args=public, train_metrics={}).save(shipped_folder("weights") / BUNDLED)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), int(sys.argv[3]))
