"""An image's upright size, from its header alone."""

import struct
import warnings
from pathlib import Path

from PIL import ExifTags, Image

_QUARTER_TURNS = (5, 6, 7, 8)
_HEADER_ERRORS = (SyntaxError, ValueError, IndexError, TypeError, EOFError, struct.error, Image.DecompressionBombError)


def upright_size(path: Path) -> tuple[int, int]:
    """Return width and height after EXIF rotation, or raise OSError.

    This asks Pillow's format plugins directly. `Image.open` refuses large images, and Ultralytics replaces it with a
    function that tries to install a package when a file is not an image.
    """
    Image.init()
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(16)
        for opener, accepts in Image.OPEN.values():
            if accepts and len(start) == 16 and accepts(start) is True:
                file.seek(0)
                try:
                    image = opener(file, str(path))
                except _HEADER_ERRORS:
                    continue
                width, height = image.size
                return (height, width) if _is_turned(image) else (width, height)
    raise OSError("not an image that Pillow knows")


def _is_turned(image: Image.Image) -> bool:
    """`getexif` would decode a PNG. A TIFF has no `exif` entry, and Pillow has turned its size already."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        return exif.get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    except _HEADER_ERRORS:
        return False
