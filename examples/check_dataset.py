"""Check a dataset before training on it. This one is drawn, and is given two faults for the check to find."""

from pathlib import Path

from drawn_scenes import write_yolo_dataset

from yolo_uav import check


def main() -> list[str]:
    root = Path("runs/data/check")
    data = write_yolo_dataset(root, train=8, val=2)
    (root / "labels/train/003.txt").write_text("0 0.5 0.5 0.1 0.1\n7 0.2 0.2 0.1 0.1\n")  # There is no class 7.
    (root / "images/val/001.jpg").write_bytes((root / "images/train/000.jpg").read_bytes())  # A leak.

    inspection = check(data=data)  # It prints its report, and saves it with a sheet of labelled samples.
    print({split: len(samples) for split, samples in inspection.samples.items()})
    return [str(problem) for problem in inspection.problems]


if __name__ == "__main__":
    print(*main(), sep="\n")
