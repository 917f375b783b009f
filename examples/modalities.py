"""Fine-tune the bundled weights on pairs of colour and 16-bit thermal frames, then predict with and without colour."""

from pathlib import Path

import cv2
import numpy as np
from drawn_scenes import write_yolo_dataset

from yolo_uav import YOLOUAV


def main(images: int = 64, epochs: int = 5) -> YOLOUAV:
    root = Path("runs/data/modalities")
    data = write_yolo_dataset(root, train=images, val=images // 4)
    for path in root.glob("images/*/*.jpg"):  # A make-believe thermal camera, of half the resolution.
        partner = root / "thermal" / path.parent.name / f"{path.stem}.png"
        partner.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(partner), 7400 + 2 * cv2.imread(str(path))[::2, ::2, 2].astype(np.uint16))
    data.write_text(data.read_text() + "modalities: {rgb: images, thermal: {folder: thermal, resize: true}}\n")

    model = YOLOUAV()
    model.train(data=data, epochs=epochs, plots=False)

    (both,) = model.predict(root / "images/val/000.jpg", save=True)  # It finds thermal/val/000.png by itself.
    (by_night,) = model.predict({"thermal": root / "thermal/val/000.png"}, modalities="thermal")
    print(f"{len(both)} objects with both cameras, and {len(by_night)} with the thermal one alone")
    return model


if __name__ == "__main__":
    main()
