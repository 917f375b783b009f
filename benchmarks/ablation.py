"""UAV-OVD's table 1 on NWPU's held-out split at equal steps, and one more row with the proposer and CLIP's naming.

Usage: python benchmarks/ablation.py NWPU_FOLDER NEW_FOLDER EPOCHS [ROW ...]
"""

import sys
from pathlib import Path

import yaml

from yolo_uav import YOLOUAV

ROWS = {
    "baseline": {"fusion": False, "alignment": False, "class_extension": False, "namer": ""},
    "fusion": {"alignment": False, "class_extension": False, "namer": ""},
    "alignment": {"class_extension": False, "namer": ""},
    "paper": {"namer": ""},
    "ours": {},
}


def main(root: str, folder: str, epochs: str, *rows: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for row in rows or ROWS:
        config = Path(folder).absolute() / f"{row}.yaml"
        config.write_text(yaml.safe_dump({"extends": "uav-ovd.yaml", **ROWS[row]}))
        model, where = YOLOUAV(config), {"project": config.parent, "name": row, "plots": False}
        metrics = model.train(data="nwpu.yaml", root=root, holdout="novel", epochs=int(epochs), val=False, **where)
        figures = ", ".join(f"{name} {value:.3f}" for name, value in metrics.zero_shot.items())
        print(f"{row}: {model.trainer.schedule.step} steps, {figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
