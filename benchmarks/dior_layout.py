"""Copy NWPU VHR-10 into DIOR's published layout, run the main job on the copy, and check that it is left unchanged.

Usage: python benchmarks/dior_layout.py NWPU_FOLDER NEW_FOLDER [key=value for `train` ...]
"""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))

from drawn_scenes import write_dior_labels

from yolo_uav.data.reading import read_split
from yolo_uav.data.spec import load_spec

DIOR_NAMES = {"baseball diamond": "baseball field"}


def copy_as_dior(nwpu: Path, root: Path) -> None:
    spec = load_spec("nwpu.yaml", nwpu)
    (root / "JPEGImages-trainval").mkdir(parents=True)
    for split in ("train", "val"):
        for sample in read_split(spec, split):
            stem = sample.path.stem.zfill(5)
            shutil.copy(sample.path, root / "JPEGImages-trainval" / f"{stem}.jpg")
            names = [DIOR_NAMES.get(sample.names[i], sample.names[i]) for i in sample.class_ids]
            write_dior_labels(root, split, stem, sample.size_wh, list(zip(names, sample.boxes_xyxy, strict=True)))


def fingerprint(root: Path) -> dict[Path, tuple[int, str]]:
    return {
        path: (path.stat().st_mtime_ns, hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else "")
        for path in (root, *root.rglob("*"))
    }


if __name__ == "__main__":
    nwpu, root = map(Path, sys.argv[1:3])
    copy_as_dior(nwpu, root)
    before = fingerprint(root)
    command = [sys.executable, "-m", "yolo_uav", "train", "model=uav-ovd.yaml", "data=dior.yaml", f"root={root}"]
    subprocess.run([*command, *sys.argv[3:]], check=True)
    if fingerprint(root) != before:
        sys.exit(f"{root} was changed.")
    print(f"All {len(before)} files and folders under {root} are unchanged.")
