"""Decoding images into the upright 8-bit BGR arrays that the rest of the package works on."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from ultralytics.utils.patches import PIL_FALLBACK_SUFFIXES, imread

from yolo_uav.data.headers import Tiff, tiff_header, upright_size
from yolo_uav.data.levels import to_bgr
from yolo_uav.data.rasters import Raster
from yolo_uav.errors import BadFileError

MAX_PIXELS = 1 << 30
"""Of an image that is decoded whole."""
LARGE_PIXELS = 1 << 26
"""A larger image is searched window by window."""
OWN_DEPTH = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
REDUCED = ((0.25, cv2.IMREAD_REDUCED_COLOR_4), (0.5, cv2.IMREAD_REDUCED_COLOR_2))
JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
START_OF_IMAGE, START_OF_SCAN, END_OF_IMAGE = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
LOOKAHEAD_BYTES = 16


def read_image(path: Path, factor: float = 1.0) -> NDArray[np.uint8]:
    """Read a grey or colour image of any bit depth, turned as its EXIF data says.

    If it is to be shrunk by `factor`, a JPEG may come at a half or a quarter of its size, which decodes much faster.
    """
    if raster := open_raster(path):
        _refuse_too_many(path, raster.size_wh)
        return raster[:, :]
    reduced = (flag for share, flag in REDUCED if factor <= share and path.suffix.lower() in (".jpg", ".jpeg"))
    return to_bgr(read_values(path, next(reduced, OWN_DEPTH)))


def open_raster(path: Path, bands: Sequence[int] | None = None) -> Raster | None:
    """The file as GDAL reads it, if it is a TIFF that OpenCV would read wrongly, or less well."""
    if not (tiff := _tiff(path)):
        return None
    if tiff.end > path.stat().st_size:
        raise _undecodable(path)
    if tiff.is_preview:
        raise BadFileError(f"{path} is a raw photo, of which only a preview can be read. Develop it to TIFF or JPEG.")
    pixels, is_deep = math.prod(tiff.size_wh), tiff.bits > 8
    needed = tiff.bands > 4 or pixels > MAX_PIXELS or (is_deep and (tiff.has_no_data or tiff.is_planar))
    better = tiff.is_map or tiff.bands == 2 or pixels > LARGE_PIXELS
    return Raster(path, bands) if tiff.orientation == 1 and (needed or (better and find_spec("rasterio"))) else None


def read_values(path: Path, flags: int = OWN_DEPTH) -> NDArray[np.generic]:
    """The upright image with the values that its file holds: (H, W) if it is grey, else BGR."""
    with suppress(OSError):  # OpenCV knows some formats that Pillow does not, and has the same limit.
        _refuse_too_many(path, upright_size(path))
    image = None
    with suppress(OSError, cv2.error):
        if path.name.lower().endswith(PIL_FALLBACK_SUFFIXES):
            image = imread(path, flags)
        else:
            image = cv2.imdecode(np.frombuffer(_unsealed(path.read_bytes()), np.uint8), flags)
    if image is None:
        raise _undecodable(path)
    return image


def read_bands(path: Path) -> NDArray[np.generic] | None:
    """(H, W, bands), red first, from a picture or a TIFF with a page for each. None for a TIFF that `Raster` reads."""
    if not (tiff := _tiff(path)):
        values = np.atleast_3d(read_values(path, cv2.IMREAD_UNCHANGED))
        return values[..., [2, 1, 0, 3][: values.shape[2]]] if values.shape[2] >= 3 else values
    if tiff.bands > 1 or tiff.is_map:
        return None
    _refuse_too_many(path, tiff.size_wh)
    decoded, pages = cv2.imdecodemulti(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if not decoded:
        raise _undecodable(path)
    return np.dstack([page for page in pages if page.shape == pages[0].shape])


def _tiff(path: Path) -> Tiff | None:
    try:
        return tiff_header(path)
    except OSError:
        raise _undecodable(path) from None


def _unsealed(content: bytes) -> bytes:
    """A JPEG up to the end of its pixels, without the marker that closes them. Other files stay as they are.

    Given a marker too early, as recovered and overwritten files have, libjpeg fills the rest with grey. Given none, it
    fails if the pixels run out.
    """
    if not content.startswith(START_OF_IMAGE):
        return content
    offset, scans = len(START_OF_IMAGE), 0
    while marker := JPEG_MARKER.search(content, offset):
        if marker[0] == END_OF_IMAGE:  # A progressive file has many scans, and needs its marker.
            return content if scans > 1 else content[: marker.start()] + bytes(LOOKAHEAD_BYTES)
        scans += marker[0] == START_OF_SCAN
        offset = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
    raise OSError("a JPEG without an end")


def _refuse_too_many(path: Path, size_wh: tuple[int, int]) -> None:
    if math.prod(size_wh) > MAX_PIXELS:
        raise BadFileError(
            f"{path} has {size_wh[0]} x {size_wh[1]} pixels, over the limit of {MAX_PIXELS:,} for an image that is "
            "read whole. Cut it up; or, for predict, save it as a TIFF, which is read window by window."
        )


def _undecodable(path: Path) -> BadFileError:
    return BadFileError(f"{path} cannot be decoded: it is cut off, or no grey or colour image. Replace or remove it.")
