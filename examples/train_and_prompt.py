"""Train UAV-OVD on a folder in DIOR's layout, then ask it for objects in words of your own.

Usage: python examples/train_and_prompt.py DIOR_FOLDER [MODEL_YAML] [HOURS]
"""

import sys
from pathlib import Path

from yolo_uav import YOLOUAV


def main(root: str, config: str = "uav-ovd.yaml", hours: str = "1") -> None:
    model = YOLOUAV(config)
    metrics = model.train(data="dior.yaml", root=root, time=float(hours))
    print(f"AP50 {metrics.box.map50:.3f}")

    image = max(Path(root).glob("JPEGImages*/*.jpg"))
    (result,) = model.predict(image, prompts=["boat", "oil tank", "tennis court", "car"], save=True)
    for found in result.summary(decimals=2):
        print(found["name"], found["confidence"], found["box"])


if __name__ == "__main__":
    main(*sys.argv[1:])
