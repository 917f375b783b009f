"""What a file's header says: an image's upright size, a TIFF's layout, and the length that a video should have."""

import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

_QUARTER_TURNS = (5, 6, 7, 8)
_HEADER_ERRORS = (SyntaxError, ValueError, IndexError, TypeError, EOFError, struct.error, Image.DecompressionBombError)
_GEO_KEYS, _GDAL_METADATA, _GDAL_NO_DATA = 34735, 42112, 42113
_MATROSKA, _MP4_BOXES = b"\x1a\x45\xdf\xa3", (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"moof")


@dataclass(frozen=True)
class Tiff:
    """The first image of a TIFF file."""

    size_wh: tuple[int, int]
    orientation: int
    bands: int
    bits: int
    is_planar: bool
    is_preview: bool
    """It is a small copy of another image in the file, as in most raw photos."""
    is_map: bool
    """It has tags that only GDAL reads: a place, or the meaning of its bands."""
    has_no_data: bool
    end: int
    """The byte at which its pixels end."""


def upright_size(path: Path) -> tuple[int, int]:
    """Return width and height after EXIF rotation, or raise OSError.

    This asks Pillow's format plugins directly. `Image.open` refuses large images, and Ultralytics replaces it with a
    function that tries to install a package when a file is not an image.
    """
    if tiff := tiff_header(path):
        return _upright(tiff.size_wh, tiff.orientation)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(16)
        for opener, accepts in _plugins():
            if accepts and len(start) == 16 and accepts(start) is True:
                file.seek(0)
                try:
                    image = opener(file, str(path))
                except _HEADER_ERRORS:
                    continue
                return _upright(image.size, _orientation(image))
    raise OSError("not an image that Pillow knows")


def _plugins() -> Iterator[tuple[Any, Any]]:
    """The usual formats first, since importing all of Pillow's delays the first image."""
    for load in (Image.preinit, Image.init):
        load()
        yield from list(Image.OPEN.values())


def _upright(size_wh: tuple[int, int], orientation: int | None) -> tuple[int, int]:
    return size_wh[::-1] if orientation in _QUARTER_TURNS else size_wh


def _orientation(image: Image.Image) -> int | None:
    """`getexif` would decode a PNG."""
    exif = Image.Exif()
    try:
        exif.load(image.info.get("exif", b""))
        return exif.get(Tag.Orientation)
    except _HEADER_ERRORS:
        return None


def tiff_header(path: Path) -> Tiff | None:
    """None if the file is no TIFF. Pillow opens few kinds of bands and samples, but it reads the tags of all."""
    with path.open("rb") as file:
        start = file.read(16)
        if start[:4] not in TiffImagePlugin.PREFIXES:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                tags = TiffImagePlugin.ImageFileDirectory_v2(start if 43 in start[2:4] else start[:8])
                file.seek(tags.next)
                tags.load(file)
                return _tiff(tags)
        except (*_HEADER_ERRORS, KeyError, OverflowError, MemoryError):
            raise OSError("a TIFF whose header is cut off or damaged") from None


def _tiff(tags: TiffImagePlugin.ImageFileDirectory_v2) -> Tiff:
    offsets = tags.get(Tag.TileOffsets) or tags[Tag.StripOffsets]
    lengths = tags.get(Tag.TileByteCounts) or tags.get(Tag.StripByteCounts, ())
    return Tiff(
        size_wh=(int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])),
        orientation=tags.get(Tag.Orientation, 1),
        bands=int(tags.get(Tag.SamplesPerPixel, 1)),
        bits=int(tags.get(Tag.BitsPerSample, (1,))[0]),
        is_planar=tags.get(Tag.PlanarConfiguration) == 2,
        is_preview=bool(tags.get(Tag.NewSubfileType, 0) & 1),
        is_map=any(tag in tags for tag in (_GEO_KEYS, _GDAL_METADATA, _GDAL_NO_DATA)),
        has_no_data=_GDAL_NO_DATA in tags,
        end=max(map(sum, zip(offsets, lengths, strict=False)), default=0),
    )


def video_bytes(path: Path) -> int:
    """How long an MP4, MOV, AVI, MKV or WebM file says that it is, or 0. Its count of frames is only an estimate."""
    end = 0
    with path.open("rb") as file:
        while end < path.stat().st_size and (length := _part_bytes(file, end)):
            end += length
    return end


def _part_bytes(file: BinaryIO, offset: int) -> int:
    """The length of the outermost chunk, box or element at `offset`, or 0 if none begins there or it gives none."""
    file.seek(offset)
    head = file.read(16).ljust(16, b"\0")
    if head[:4] == b"RIFF":
        length = int.from_bytes(head[4:8], "little")
        return 0 if length == 0xFFFFFFFF else length + 8
    if head[4:8] in _MP4_BOXES:
        length = int.from_bytes(head[:4])
        return int.from_bytes(head[8:]) if length == 1 else length
    if head[:4] in (_MATROSKA, b"\x18\x53\x80\x67"):  # Its header, then its segment.
        width = 9 - head[4].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width]) & unknown
        return 0 if length == unknown else 4 + width + length
    return 0
