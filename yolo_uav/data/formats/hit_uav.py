"""HIT-UAV (Suo et al., "HIT-UAV: A high-altitude infrared thermal dataset for Unmanned Aerial Vehicle-based object
detection", Scientific Data 2023).

    normal_json/annotations/train.json      COCO, but with the keys `annotation` and `filename`
    normal_json/train/0_100_30_0_03280.jpg  day or night, altitude in metres, camera angle below the horizon, ...

`pitch_deg` is negative below the horizon, as a gimbal reports it: -90 is straight down.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats import coco
from yolo_uav.data.formats.labels import Entry, Scan


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    for entry in coco.read(scan, sources):
        if flight := re.match(r"([01])_(\d+)_(\d+)_", entry.image.name):
            entry.flight = {"altitude_m": float(flight[2]), "pitch_deg": -float(flight[3])}
            entry.scene = {"light": "night" if flight[1] == "1" else "day"}
        # Its `segmentation` only repeats the box.
        entry.rows = [row._replace(mask=None) for row in entry.rows]
        yield entry
