"""Reading a video frame by frame, and noticing where it is cut off or damaged."""

from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from numpy.typing import NDArray
from ultralytics.data.utils import VID_FORMATS
from ultralytics.utils import LOGGER

from yolo_uav.errors import BadFileError

VIDEO_SUFFIXES = tuple(f".{name}" for name in sorted(VID_FORMATS))
GREY_16 = int.from_bytes(b"Y1\x00\x10", "little")
"""FFmpeg's tag for the pixels of a radiometric video, of which OpenCV's conversion would keep the high byte."""
MAX_LOST_FRAMES = 300
BLANK_BYTES = 4096
"""A copy that stopped short may have its whole length, and end in zeros."""
_MATROSKA, _MP4_BOXES = b"\x1a\x45\xdf\xa3", (b"ftyp", b"moov", b"mdat", b"free", b"wide", b"moof")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    def __init__(self, path: Path) -> None:
        self.path, self._capture = path, cv2.VideoCapture(str(path))
        if not self._capture.isOpened():
            raise BadFileError(f"{path} cannot be opened: it is cut off, or no video. Repair or remove it.")
        self.fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        """An estimate, in frames."""
        if self._capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == GREY_16:
            self._capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def frames(self, stride: int = 1) -> Generator[tuple[int, NDArray[np.generic]], None, None]:
        """Every `stride`th frame with its number from 0. Raises at the end if any frame was lost."""
        tried = decoded = last = 0
        try:
            while tried == last or tried < min(self.length, last + MAX_LOST_FRAMES):
                tried += 1
                if self._capture.grab():
                    decoded, last = decoded + 1, tried
                    if tried % stride == 0 and (image := self._capture.retrieve()[1]) is not None:
                        yield tried - 1, image
        finally:
            self._capture.release()
        is_cut = video_bytes(self.path) > self.path.stat().st_size or (last < self.length and self._ends_blank())
        if is_cut or decoded < max(last, 1):
            raise BadFileError(f"{self.path} is cut off or damaged: {decoded} frames could be read. Copy it again.")
        if decoded < stride:
            LOGGER.warning(f"{self.path} has {decoded} frames, so vid_stride={stride} takes none.")

    def _ends_blank(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - BLANK_BYTES, 0))
            return not any(file.read())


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
