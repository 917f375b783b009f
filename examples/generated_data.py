"""Render a few labelled frames in Blender, and caption them. The same call again continues the dataset."""

import json
from pathlib import Path

from yolo_uav import caption, synthesize


def main(frames: int = 12, width_px: int = 960) -> Path:
    data = synthesize(preset="uemm", frames=frames, imgsz=width_px, grounds="highway", out="runs/data/flights")

    (captions,) = caption(data=data, split="train", out=data.parent / "captions", exist_ok=True)
    first = json.loads(captions.read_text().splitlines()[0])
    print(first["image"], *first["captions"], sep="\n")
    return data


if __name__ == "__main__":
    print(f"To train on it: yolo_uav train model=uav-yolo-n.pt data={main()}")
