"""Score `annotate` against the renderer's own instance masks, and time it.

    python benchmarks/annotation.py RENDERS WORK [nosizes]

RENDERS is what `synth` wrote. Its frames are laid out as UEMM-Air's are, with depth cut to 8 bits over 100 m, and
labelled both that way and as they are. An object is visible if it shows 64 pixels. A match needs the same class and
a mask IoU of 0.5, and labels that match a smaller object or are themselves smaller count neither way.
"""

import json
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from hotcoco import mask as coco_masks

from yolo_uav import annotate
from yolo_uav.files import read_yaml, shipped_folder

VISIBLE_PX, RANGE_M = 64, 100


def lay_out(renders: Path, work: Path) -> dict[str, Path]:
    """Return each frame's record by the name that it gets."""
    records = {}
    for number, path in enumerate(sorted(renders.glob("records/*/*.json"))):
        flight = json.loads(path.read_text())["flight"]
        name = f"Scene{number}_{flight['altitude_m']:.0f}_{abs(flight['pitch_deg']):.0f}_{path.stem[:5]}"
        records[name] = records[path.stem] = path
        if not (work / "DepthPlanarImage" / f"{name}.png").exists():
            depth = (image_of(path, "depth") / 100 * 255 / RANGE_M).round().clip(max=255).astype(np.uint8)
            for folder, image in (("SegmentationImage", image_of(path, "segmentation")), ("DepthPlanarImage", depth)):
                (work / folder).mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(work / folder / f"{name}.png"), image)
    return records


def image_of(record: Path, folder: str) -> np.ndarray:
    return cv2.imread(str(record.parents[2] / folder / record.parent.name / f"{record.stem}.png"), cv2.IMREAD_UNCHANGED)


def touching_pairs(numbers: np.ndarray, classes: dict[int, str]) -> list[frozenset[int]]:
    """Objects of one class with neighbouring pixels, diagonals included: a contour would go round both."""
    pairs = set()
    for a, b in (
        (numbers[:, 1:], numbers[:, :-1]),
        *((numbers[1:, 1:-1], numbers[:-1, n : n - 2 or None]) for n in range(3)),
    ):
        meet = (a != b) & (a > 0) & (b > 0)
        pairs |= set(map(frozenset, zip(a[meet].tolist(), b[meet].tolist(), strict=True)))
    return [pair for pair in pairs if pair <= classes.keys() and len({classes[n] for n in pair}) == 1]


def score(labels: Path, records: dict[str, Path]) -> None:
    coco, counts, found = json.loads(labels.read_text()), defaultdict(Counter), defaultdict(list)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for item in coco["annotations"]:
        found[item["image_id"]].append(item)
    for image in coco["images"]:
        path, ours = records[Path(image["file_name"]).stem], found[image["id"]]
        truth, numbers, depth = (
            json.loads(path.read_text())["objects"],
            image_of(path, "instances"),
            image_of(path, "depth"),
        )
        past = set(np.unique(numbers[depth >= RANGE_M * 100]).tolist())
        ious = np.zeros((len(ours), len(truth)))
        if ious.size:
            masks = [[item["segmentation"] for item in side] for side in (ours, truth)]
            ious = np.array(coco_masks.iou(*masks, [0] * len(truth)))
            ious *= np.array([[names[a["category_id"]] == b["class"] for b in truth] for a in ours])
        visible = {item["track"]: item["class"] for item in truth if item["area"] >= VISIBLE_PX}
        matched = {item["track"] for item, column in zip(truth, ious.T, strict=True) if (column > 0.5).any()}

        def count(what: str, tracks: Iterable[int], hit: bool) -> None:
            for row in ("all", "past 100 m" if past & set(tracks) else "within 100 m"):  # noqa: B023
                counts[row].update({what: 1, f"{what} right": int(hit)})

        for track in visible:
            count("objects", [track], track in matched)
        for item, row in zip(ours, ious, strict=True):
            track = truth[row.argmax()]["track"]
            if track in visible if row.max() > 0.5 else item["area"] >= VISIBLE_PX:
                count("labels", [track], row.max() > 0.5)
        for pair in touching_pairs(numbers, visible):
            count("pairs", pair, pair <= matched)
    for row, n in sorted(counts.items()):
        shares = [n[f"{what} right"] / max(n[what], 1) for what in ("labels", "objects", "pairs")]
        print(
            "  {}: precision {:.3f}, recall {:.3f} of {}; split {:.3f} of {} pairs".format(
                row, *shares[:2], n["objects"], shares[2], n["pairs"]
            )
        )


def main(renders: Path, work: Path, sizes: str = "") -> None:
    data = "uemm-air.yaml"
    records = lay_out(renders, work / "8-bit")
    if sizes == "nosizes":
        data = work / "nosizes.yaml"
        data.write_text(json.dumps(read_yaml(shipped_folder("datasets_yaml") / "uemm-air.yaml") | {"sizes": {}}))
    for title, root in (("8-bit", work / "8-bit"), ("16-bit", renders)):
        began = time.perf_counter()
        labels = annotate(data=data, root=root, out=work / f"labels-{title}", exist_ok=True)
        print(f"{title} depth: {len(records) / 2 / (time.perf_counter() - began):.1f} frames a second")
        score(labels, records)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *sys.argv[3:])
