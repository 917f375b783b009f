"""DIOR (Li et al., "Object detection in optical remote sensing images: a survey and a new benchmark", ISPRS J. 2020).

JPEGImages-trainval/00001.jpg, JPEGImages-test/11726.jpg    or one JPEGImages/
Annotations/Horizontal Bounding Boxes/00001.xml             or directly in Annotations/; Pascal VOC
ImageSets/Main/{train,val,test}.txt                         or directly in ImageSets/ or Main/
"""

from collections.abc import Iterator
from pathlib import Path

from yolo_uav.data.formats import voc
from yolo_uav.data.formats.labels import Entry, Scan

_IMAGE_FOLDERS = ("JPEGImages-trainval", "JPEGImages-test", "JPEGImages")


def read(scan: Scan, sources: list[Path]) -> Iterator[Entry]:
    root, require = scan.spec.root, scan.files.require
    listings = [require(path, root / "ImageSets" / path.name, root / "Main" / path.name) for path in sources]
    labels = require(root / "Annotations" / "Horizontal Bounding Boxes", root / "Annotations")
    folders = [root / name for name in _IMAGE_FOLDERS]
    require(*folders)
    return voc.entries(scan, (image for path in listings for image in scan.listed_images(path, folders)), [labels])
