"""Small overhead datasets, drawn from a seed, so that the other examples have something to train on.

To write one in DIOR's layout: python examples/drawn_scenes.py NEW_FOLDER
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml

Objects = list[tuple[str, Sequence[float]]]
SIZES_PX = {"storage tank": (34, 34), "tennis court": (56, 28), "ship": (60, 18), "vehicle": (26, 13)}


def draw_object(name: str, rng: np.random.Generator) -> np.ndarray:
    """A BGRA picture of one object that fills its box."""
    width, height = (round(side * rng.uniform(0.9, 1.1)) for side in SIZES_PX[name])
    sprite = np.zeros((height, width, 4), np.uint8)
    white, centre = (235, 235, 235, 255), (width // 2, height // 2)
    if name == "storage tank":
        cv2.ellipse(sprite, centre, centre, 0, 0, 360, white, -1)
        cv2.circle(sprite, centre, width // 3, (170, 170, 170, 255), 1)
    elif name == "tennis court":
        sprite[:] = (150, 90, 40, 255)
        cv2.rectangle(sprite, (3, 3), (width - 4, height - 4), white)
        cv2.line(sprite, (centre[0], 3), (centre[0], height - 4), white)
    elif name == "ship":
        hull = [(0, 0), (width * 3 // 4, 0), (width - 1, centre[1]), (width * 3 // 4, height - 1), (0, height - 1)]
        cv2.fillPoly(sprite, [np.array(hull)], (50, 60, 150, 255))
        sprite[3:-3, 4 : width // 4] = white
    else:
        sprite[:] = (20, int(rng.integers(170, 230)), 240, 255)
        sprite[2:-2, width * 3 // 5 : width * 3 // 4] = (40, 30, 30, 255)
    return np.rot90(sprite, int(rng.integers(4)))


def draw_scene(size_wh: tuple[int, int], rng: np.random.Generator) -> tuple[np.ndarray, Objects]:
    """Mottled ground with objects on about half the cells of a grid, so that none hides another."""
    width, height, cell = *size_wh, 80
    patches = rng.uniform(0.7, 1.3, (height // 32 + 2, width // 32 + 2, 1)) * rng.uniform((50, 85, 70), (80, 120, 110))
    image = cv2.resize(patches, size_wh, interpolation=cv2.INTER_CUBIC) + rng.normal(0, 4, (height, width, 3))
    objects: Objects = []
    for top, left in np.argwhere(rng.random((height // cell, width // cell)) < 0.5) * cell:
        name = str(rng.choice(list(SIZES_PX)))
        sprite = draw_object(name, rng)
        y, x = rng.integers(cell - np.array(sprite.shape[:2])) + np.array([top, left])
        x2, y2 = x + sprite.shape[1], y + sprite.shape[0]
        np.copyto(image[y:y2, x:x2], sprite[..., :3], where=sprite[..., 3:] > 0)
        objects.append((name, (x, y, x2, y2)))
    return image.clip(0, 255).astype(np.uint8), objects


def write_yolo_dataset(root: Path, train: int, val: int, side_px: int = 256) -> Path:
    """Write so many images with YOLO's text labels, and return their data YAML."""
    rng, names = np.random.default_rng(0), list(SIZES_PX)
    for split, count in (("train", train), ("val", val)):
        for folder in ("images", "labels"):
            (root / folder / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image, objects = draw_scene((side_px, side_px), rng)
            cv2.imwrite(str(root / "images" / split / f"{number:03}.jpg"), image)
            with (root / "labels" / split / f"{number:03}.txt").open("w") as labels:
                for name, box in objects:
                    low, high = np.reshape(box, (2, 2)) / side_px
                    print(names.index(name), *(low + high) / 2, *(high - low), file=labels)
    path = root / "data.yaml"
    path.write_text(yaml.safe_dump({"train": "images/train", "val": "images/val", "names": names, "nadir": True}))
    return path


def write_dior_labels(root: Path, split: str, stem: str, size_wh: tuple[int, int], objects: Objects) -> None:
    """Write one image's XML, with the class names run together as DIOR has them, and list the image in its split."""

    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for key, value in children.items():
            ElementTree.SubElement(element, key).text = str(value)
        return element

    annotation = ElementTree.Element("annotation")
    add(annotation, "filename").text = f"{stem}.jpg"
    add(annotation, "size", width=size_wh[0], height=size_wh[1], depth=3)
    for name, box in objects:
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(int, box), strict=True))
        add(add(annotation, "object", name=name.replace(" ", ""), pose="Unspecified"), "bndbox", **corners)
    labels, lists = root / "Annotations" / "Horizontal Bounding Boxes", root / "ImageSets" / "Main"
    for folder in (labels, lists):
        folder.mkdir(parents=True, exist_ok=True)
    ElementTree.ElementTree(annotation).write(labels / f"{stem}.xml")
    with (lists / f"{split}.txt").open("a") as listing:
        listing.write(f"{stem}\n")


def write_dataset(root: Path, train: int = 200, val: int = 20, side_px: int = 320) -> None:
    rng = np.random.default_rng(0)
    (root / "JPEGImages-trainval").mkdir(parents=True)
    for number in range(train + val):
        image, objects = draw_scene((side_px, side_px), rng)
        cv2.imwrite(str(root / "JPEGImages-trainval" / f"{number:05}.jpg"), image)
        write_dior_labels(root, "train" if number < train else "val", f"{number:05}", (side_px, side_px), objects)


if __name__ == "__main__":
    write_dataset(Path(sys.argv[1]))
