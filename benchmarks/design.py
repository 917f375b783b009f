"""Train variants of uav-yolo-n on VisDrone for equal wall time, and score each on the whole validation split.

Usage: python benchmarks/design.py VISDRONE_FOLDER HOURS VARIANT ...
"""

import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import yaml

from yolo_uav import YOLOUAV
from yolo_uav.nn import losses

VARIANTS = {
    "default": {},
    "stride-4": {"strides": [4, 8, 16, 32]},
    "resnet34": {"trunk": "resnet34", "trunk_weights": "timm/resnet34.tv_in1k"},
    "no-wasserstein": {"loss_weights": {"wasserstein": 0}},
    "no-rare-sampling": {"rare_class_sampling": 0},
    "no-tiny-rule": {},
}


def main(root: str, hours: str, *names: str) -> None:
    assigner = losses.TaskAlignedAssigner
    for name in names:
        # With a stride of 1, a tiny box is not widened, and gets only the cells whose centres it really holds.
        plain = mock.patch.object(losses, "TaskAlignedAssigner", lambda *a, **k: assigner(*a, **k | {"stride": [1]}))
        with tempfile.TemporaryDirectory() as folder, plain if name == "no-tiny-rule" else nullcontext():
            config = Path(folder) / "variant.yaml"
            config.write_text(yaml.safe_dump({"extends": "uav-yolo-n.yaml", **VARIANTS[name]}))
            model, quiet = YOLOUAV(config), {"project": folder, "plots": False}
            model.train(data="visdrone.yaml", root=root, time=float(hours), fraction=[1.0, 2], **quiet)
            steps, box = model.trainer.schedule.step, model.val(**quiet).box
        print(f"{name}: {steps} steps, AP50 {box.map50:.3f}, AP50-95 {box.map:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
