"""Train a stock Ultralytics model on VisDrone with Ultralytics' own trainer, keeping every epoch's weights.

Usage: python benchmarks/train_stock.py VISDRONE_FOLDER OUT yolo26n|resnet18 [HOURS]

The trainer keeps its defaults, but is given every core and the allocator setting that ours uses.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import timm
import torch
import yaml

from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec
from yolo_uav.engine.hardware import cores, keep_freed_memory


def converted(root: str, out: Path) -> Path:
    """A copy in Ultralytics' layout. A copy, because its dataset scan may rewrite images."""
    spec = load_spec("visdrone.yaml", root)
    for split in ("train", "val"):
        images, labels = out / "images" / split, out / "labels" / split
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(parents=True, exist_ok=True)
        for sample in read_split(spec, split):
            corners = sample.boxes_xyxy.reshape(-1, 2, 2) / sample.size_wh
            rows = np.column_stack([sample.class_ids, corners.mean(1), corners[:, 1] - corners[:, 0]])
            np.savetxt(labels / f"{sample.path.stem}.txt", rows, "%g")
            shutil.copyfile(sample.path, images / sample.path.name)
    data = {"path": str(out), "train": "images/train", "val": "images/val", "names": list(sample.names)}
    (out / "data.yaml").write_text(yaml.safe_dump(data))
    return out / "data.yaml"


def main(root: str, folder: str, peer: str, hours: str = "0.5") -> None:
    from ultralytics import YOLO

    out = Path(folder).resolve()
    data = converted(root, out / "data")
    if peer == "resnet18":
        model = YOLO(Path(__file__).with_name("stock-resnet18.yaml"))
        pretrained = timm.create_model("resnet18.tv_in1k", pretrained=True)
        for ours, theirs in zip(model.model.model[0].m, pretrained.children(), strict=False):
            ours.load_state_dict(theirs.state_dict())
        model.save(out / "resnet18.pt")
        model = YOLO(out / "resnet18.pt")
    else:
        model = YOLO(f"{peer}.yaml")
    keep_freed_memory()
    model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(cores()))
    model.train(data=data, time=float(hours), project=out, name=peer, save_period=1, exist_ok=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
