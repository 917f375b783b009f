"""Score a checkpoint's real predictions on NWPU VHR-10 with `val`, and again from the saved file with pycocotools.

Usage: python benchmarks/against_pycocotools.py CHECKPOINT NWPU_FOLDER

The reference's labels are parsed here, so that it shares no code with `val`. It keeps its default cap of 100 boxes.
"""

import contextlib
import io
import re
import sys
import tempfile
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from yolo_uav import YOLOUAV


def labels(root: Path) -> COCO:
    stems = [Path(line).stem for line in (root / "val.txt").read_text().split()]
    annotations = []
    for stem in stems:
        for line in filter(str.strip, (root / "ground truth" / f"{stem}.txt").read_text().splitlines()):
            x1, y1, x2, y2, category = map(int, re.findall(r"\d+", line))
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
            annotations.append({"id": len(annotations) + 1, "image_id": int(stem), "category_id": category, **box})
    truth = COCO()
    images, categories = [{"id": int(stem)} for stem in stems], [{"id": number} for number in range(1, 11)]
    truth.dataset = {"info": {}, "images": images, "categories": categories, "annotations": annotations}
    truth.createIndex()
    return truth


def main(checkpoint: str, root: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        metrics = YOLOUAV(checkpoint).val(data="nwpu.yaml", root=root, save_json=True, plots=False, project=folder)
        truth = labels(Path(root))
        reference = COCOeval(truth, truth.loadRes(str(metrics.save_dir / "predictions.json")), "bbox")
        reference.evaluate()
        reference.accumulate()
        reference.summarize()
    ours = {"AP50-95": metrics.box.map, "AP50": metrics.box.map50, "AP75": metrics.box.map75}
    for (name, value), expected in zip(ours.items(), reference.stats, strict=False):
        print(f"{name:<8} val {value:.5f}   pycocotools {expected:.5f}   difference {abs(value - expected):.5f}")
    if max(abs(reference.stats[:3] - list(ours.values()))) > 0.001:
        sys.exit("The scores differ.")


if __name__ == "__main__":
    main(*sys.argv[1:])
