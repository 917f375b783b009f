"""Train on VEDAI's colour images for some minutes, from the bundled weights or from their YAML.

Usage: python benchmarks/fine_tuning.py VEDAI_FOLDER WORK_FOLDER MODEL MINUTES

Every second image is for validation, since the first fold's own test list may be too short to compare by.
"""

import sys
from pathlib import Path

import yaml

from yolo_uav import YOLOUAV
from yolo_uav.files import shipped_folder


def write_dataset(root: Path, work: Path) -> Path:
    listed = {number for fold in root.glob("Annotations1024/fold01*.txt") for number in fold.read_text().split()}
    numbers = sorted(number for number in listed if (root / f"Vehicules1024/{number}_co.png").exists())
    for split, own in {"train": numbers[::2], "val": numbers[1::2]}.items():
        (work / f"{split}.txt").write_text("\n".join(own))
    shipped = shipped_folder("datasets_yaml")
    places = {"path": root, "train": work / "train.txt", "val": work / "val.txt", "labels": root / "Annotations1024"}
    spec = yaml.safe_load((shipped / "vedai.yaml").read_text()) | {key: str(path) for key, path in places.items()}
    (work / "halves.synonyms.yaml").write_text((shipped / "vedai.synonyms.yaml").read_text())
    (work / "halves.yaml").write_text(yaml.safe_dump(spec))
    return work / "halves.yaml"


def main(root: Path, work: Path, start: str, minutes: float) -> None:
    work.mkdir(parents=True, exist_ok=True)
    model = YOLOUAV(start)
    best = model.train(data=write_dataset(root, work), modalities="rgb", time=minutes / 60, project=work).box
    trainer = model.trainer
    print(f"\n{start}: {trainer.schedule.step} steps in {trainer.schedule.elapsed_s / 60:.1f} min")
    last = YOLOUAV(trainer.last).val(project=work, plots=False).box
    print(f"Best epoch: AP50 {best.map50:.3f}, AP50-95 {best.map:.3f}. Last: {last.map50:.3f}, {last.map:.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3], float(sys.argv[4]))
