"""What an image's header says: its upright size, its flight data, and a TIFF's layout. No pixel is decoded."""

import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from yolo_uav.errors import BadFileError, one_line
from yolo_uav.geo.photos import flight_in

_QUARTER_TURNS = (5, 6, 7, 8)
_HEADER_ERRORS = (SyntaxError, ValueError, LookupError, TypeError, EOFError, struct.error, Image.DecompressionBombError)
_GEO_KEYS, _GDAL_METADATA, _GDAL_NO_DATA = 34735, 42112, 42113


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


@dataclass(frozen=True)
class Header:
    path: Path
    size_wh: tuple[int, int]
    """After EXIF rotation."""
    info: Mapping[Any, Any] | None
    """Pillow's, with the EXIF and XMP as bytes. None for a TIFF, whose tags lie anywhere in the file."""

    def flight(self, size_wh: tuple[int, int]) -> dict[str, float]:
        """For the upright image at `size_wh`."""
        if self.info is not None and not self.info.keys() & {"exif", "xmp"}:
            return {}
        try:
            with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
                if self.info is None:
                    image = stack.enter_context(TiffImagePlugin.TiffImageFile(self.path))
                    exif, xmp = image.getexif(), image.info.get("xmp", b"")
                else:
                    exif, xmp = _exif(self.info), self.info.get("xmp", b"")
                tags, gps = {**exif, **exif.get_ifd(IFD.Exif)}, exif.get_ifd(IFD.GPSInfo)
        except (OSError, *_HEADER_ERRORS) as error:
            cause = f"its EXIF cannot be read ({one_line(error)})"
            raise BadFileError(f"{self.path}: {cause}. Use the camera's own file.") from None
        return flight_in(tags, gps, xmp, size_wh, self.path)


def read_header(path: Path) -> Header:
    """Raises OSError for a file that is no image.

    This asks Pillow's format plugins directly. `Image.open` refuses large images, and Ultralytics replaces it with a
    function that tries to install a package when a file is not an image.
    """
    if tiff := tiff_header(path):
        return Header(path, _upright(tiff.size_wh, tiff.orientation), None)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        start = file.read(16)
        for opener, accepts in _plugins():
            if accepts and len(start) == 16 and accepts(start) is True:
                file.seek(0)
                try:
                    image = opener(file, str(path))
                except _HEADER_ERRORS:
                    continue
                return Header(path, _upright(image.size, _orientation(image.info)), image.info)
    raise OSError("not an image that Pillow knows")


def upright_size(path: Path) -> tuple[int, int]:
    return read_header(path).size_wh


def read_photo(path: Path, size_wh: tuple[int, int]) -> dict[str, float]:
    """The flight data of an image that was decoded at `size_wh`. A format that only OpenCV knows has none."""
    try:
        header = read_header(path)
    except OSError:
        return {}
    return header.flight(size_wh)


def _plugins() -> Iterator[tuple[Any, Any]]:
    """The usual formats first, since importing all of Pillow's delays the first image."""
    for load in (Image.preinit, Image.init):
        load()
        yield from list(Image.OPEN.values())


def _upright(size_wh: tuple[int, int], orientation: int | None) -> tuple[int, int]:
    return size_wh[::-1] if orientation in _QUARTER_TURNS else size_wh


def _exif(info: Mapping[Any, Any]) -> Image.Exif:
    """`getexif` would decode a PNG."""
    exif = Image.Exif()
    exif.load(info.get("exif", b""))
    return exif


def _orientation(info: Mapping[Any, Any]) -> int | None:
    try:
        return _exif(info).get(Tag.Orientation)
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
        except (*_HEADER_ERRORS, OverflowError, MemoryError):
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
