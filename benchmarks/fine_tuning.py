"""Five minutes of fine-tuning from the bundled weights against twenty from their YAML, on VEDAI's colour images.

Usage: python benchmarks/fine_tuning.py VEDAI_FOLDER WORK_FOLDER

Every second image is for validation, since the first fold's own test list may be too short to compare by. A run that
WORK_FOLDER already holds is not repeated.
"""

import sys
from pathlib import Path

import numpy as np
import yaml

from yolo_uav import YOLOUAV
from yolo_uav.data.merging import Datasets
from yolo_uav.files import shipped_folder
from yolo_uav.metrics.detection import coco_scores, mean

MINUTES = {"uav-yolo-n.pt": 5, "uav-yolo-n.yaml": 20}
RESAMPLES = 300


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


def weights_from(start: str, data: Path) -> Path:
    name = start.replace(".", "-")
    if not (data.parent / name).exists():
        model = YOLOUAV(start)
        model.train(data=data, modalities="rgb", time=MINUTES[start] / 60, project=data.parent, name=name)
        print(f"{start}: {model.trainer.schedule.step} steps in {model.trainer.schedule.elapsed_s / 60:.1f} min")
    return data.parent / name / "weights" / "best.pt"


def main(root: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    data = write_dataset(root, work)
    samples, ap50s = Datasets.load(str(data), None).using(["rgb"]).read("val"), []
    draws = [range(len(samples)), *np.random.default_rng(0).integers(len(samples), size=(RESAMPLES, len(samples)))]
    for start in MINUTES:
        results = YOLOUAV(weights_from(start, data)).predict([s.path for s in samples], conf=0.001, verbose=False)
        found = [result.boxes.data.numpy() for result in results]
        aps = [coco_scores([samples[i] for i in draw], [found[i] for i in draw]).ap for draw in draws]
        ap50s.append([mean(ap[0]) for ap in aps])
        print(f"{start}: AP50 {ap50s[-1][0]:.3f}, AP50-95 {mean(aps[0]):.3f}")
    low, high = np.percentile(np.subtract(*ap50s)[1:], [2.5, 97.5])
    print(f"In 95% of resamples of the images, fine-tuning's lead in AP50 is from {low:.3f} to {high:.3f}")


if __name__ == "__main__":
    main(*(Path(folder).resolve() for folder in sys.argv[1:]))
