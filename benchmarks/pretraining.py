"""Whether pre-training on rendered frames helps on a tenth of VisDrone, at equal fine-tuning steps.

    python benchmarks/pretraining.py RENDERS VISDRONE WORK PRETRAIN_EPOCHS TUNE_EPOCHS

The last weights of each run are scored, so the validation images choose nothing.
"""

import sys
from pathlib import Path

from yolo_uav import YOLOUAV


def main(renders: str, visdrone: str, work: str, pretrain_epochs: str, tune_epochs: str) -> None:
    Path(work).mkdir(parents=True, exist_ok=True)
    (plain := Path(work) / "plain.yaml").write_text('extends: uav-yolo-n.yaml\nnamer: ""\n')
    common = {"val": False, "plots": False, "project": work, "tile": 256}
    pretrained = YOLOUAV(plain)
    pretrained.train(data=renders, epochs=int(pretrain_epochs), fraction=[1.0, 20], name="rendered", **common)
    print(f"{pretrained.trainer.schedule.step} steps on the renders")
    for name, model in (("imagenet", YOLOUAV(plain)), ("pretrained", pretrained)):
        model.train(
            data="visdrone.yaml", root=visdrone, epochs=int(tune_epochs), fraction=[0.1, 4], name=name, **common
        )
        box = model.val(plots=False, project=work).box
        by_class = ", ".join(f"{model.names[i]} {ap:.2f}" for i, ap in zip(box.ap_class_index, box.ap50, strict=True))
        print(f"{name}: {model.trainer.schedule.step} steps, AP50 {box.map50:.3f}, AP50-95 {box.map:.3f} ({by_class})")


if __name__ == "__main__":
    main(*sys.argv[1:])
