"""Where an image came from, and what that says of its place on the ground. Nothing is read until it is asked for."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ultralytics.utils import LOGGER

from yolo_uav.data.formats.pairing import IMAGE_SUFFIXES
from yolo_uav.data.formats.synth import RECORDS, read_record
from yolo_uav.data.headers import read_photo, upright_size
from yolo_uav.data.imagery import read_image
from yolo_uav.errors import BadFileError, YOLOUAVError
from yolo_uav.geo import rasters
from yolo_uav.geo.camera import focal_of
from yolo_uav.geo.photos import TURNED
from yolo_uav.geo.places import Ground
from yolo_uav.geo.poses import ERRORS, Pose, lacking
from yolo_uav.geo.telemetry import REACH_S, Telemetry
from yolo_uav.geo.turns import LOOK_PX, Look, orientation_by

GIVEN_HEIGHT_ERROR, ASSUMED_TURN_ERROR_DEG = 0.02, 45.0
TURN_FOUND = "an editor has turned it since it was taken, as the photo beside it shows. Positions allow for that"
TURN_ASSUMED = (
    "Windows Photo Viewer has saved it, so it is taken to be upside down, but no photo beside it confirms that. "
    "Use the camera's own file, or give the heading of its top as yaw="
)
_RECORDED = ("latitude_deg", "longitude_deg", "altitude_m", "yaw_deg", "pitch_deg", "roll_deg", "fov_deg")


@dataclass
class Survey:
    """What the images of one call share."""

    given: Mapping[str, float] = field(default_factory=dict)
    """The user's flight data, which goes before the files'."""
    said: set[str] = field(default_factory=set)
    _video: tuple[Path, Telemetry | str] | None = None
    _folder: tuple[Path, list[Path]] | None = None

    def warn_once(self, subject: str, cause: str) -> None:
        if cause not in self.said:
            self.said.add(cause)
            LOGGER.warning(f"{subject}: {cause.removesuffix('.')}.")

    def neighbours(self, photo: Path) -> list[Path]:
        """The photos before and after one in its folder, the nearest first."""
        if not self._folder or self._folder[0] != photo.parent:
            self._folder = (
                photo.parent,
                sorted(p for p in photo.parent.glob("[!.]*") if p.suffix.lower() in IMAGE_SUFFIXES),
            )
        photos = self._folder[1]
        place = bisect_left(photos, photo)
        return [photos[place + step] for step in (1, -1, 2, -2) if 0 <= place + step < len(photos)]

    def telemetry(self, video: Path) -> Telemetry:
        if not self._video or self._video[0] != video:
            try:
                self._video = video, Telemetry(_subtitles(video))
            except YOLOUAVError as error:
                self._video = video, str(error)
        if isinstance(found := self._video[1], str):
            raise BadFileError(found)
        return found


@dataclass(eq=False)
class Origin:
    path: str
    size_wh: tuple[int, int]
    """Of the whole upright image, even if a result holds only a preview of it."""
    frame: int | None = None
    """From 0, in a video or a stream."""
    time_s: float | None = None
    on_disk: bool = True
    survey: Survey = field(default_factory=Survey)

    @property
    def flight(self) -> Mapping[str, float]:
        """What is known of the camera, in the keys of `Sample.flight`."""
        return self._known[0]

    @cached_property
    def ground(self) -> Ground | str:
        """The way to the ground, or why there is none."""
        flight, ground = self._known
        if isinstance(ground, str) or "edited" not in flight or "yaw_deg" in self.survey.given:
            return ground
        if orientation := next(filter(None, self._orientations()), None):
            if orientation != flight.get("orientation", 1):
                self.survey.warn_once(self.path, TURN_FOUND)
            return Pose({**flight, "orientation": orientation}, self.size_wh)
        if flight.get("orientation", 1) != 1:
            return ground
        if self.size_wh[1] > self.size_wh[0]:
            return "an editor seems to have turned it, and no photo beside it shows how. Use the camera's own file"
        if flight["edited"] == TURNED:
            self.survey.warn_once(self.path, TURN_ASSUMED)
            return Pose({**flight, "orientation": 3, "yaw_error_deg": ASSUMED_TURN_ERROR_DEG}, self.size_wh)
        return ground

    def _orientations(self) -> Iterator[int | None]:
        own = None
        for path in self.survey.neighbours(Path(self.path)):
            with suppress(OSError, YOLOUAVError):
                other = Origin(str(path), upright_size(path), survey=self.survey)
                if isinstance(other._known[1], Pose):
                    own = own or self._look()
                    yield orientation_by(own, other._look())

    def _look(self) -> Look:
        return Look.of(read_image(Path(self.path), LOOK_PX / max(self.size_wh)), self.flight, self.size_wh)

    @cached_property
    def _known(self) -> tuple[Mapping[str, float], Ground | str]:
        try:
            found, fault = self._read(Path(self.path)), ""
        except YOLOUAVError as error:
            found, fault = {}, str(error)
        if isinstance(found, rasters.Georeference):
            return {"gsd_m": found.gsd_m}, found
        flight = {**found, **self.survey.given}
        if "yaw_deg" in self.survey.given and abs(flight.get("roll_deg", 0)) > 90:
            # Looking straight down, a gimbal may report half a turn in both roll and yaw, which cancel.
            flight["roll_deg"] = flight["roll_deg"] % 360 - 180
        if "fov_deg" in flight:
            flight["focal_px"] = focal_of(flight["fov_deg"], self.size_wh[0])
        if height_m := self.survey.given.get("altitude_m"):
            flight["altitude_error_m"] = GIVEN_HEIGHT_ERROR * height_m
        fault = fault or lacking(flight)
        if flight.get("altitude_m", 1) <= 0:
            del flight["altitude_m"]
        return flight, fault or Pose(flight, self.size_wh)

    def _read(self, path: Path) -> dict[str, float] | rasters.Georeference:
        if not self.on_disk:
            raise BadFileError("an array or a stream has no flight data. Give the path of a file")
        if record := _record_of(path, self.frame):
            return _recorded(record)
        if self.frame is not None:
            telemetry = self.survey.telemetry(path)
            if self.time_s is None:
                raise BadFileError("the video states no frame rate. Use the aircraft's own file")
            if "latitude_deg" not in (flight := telemetry.at(self.time_s, self.size_wh)):
                raise BadFileError(f"{telemetry.path} has no GPS position within {REACH_S} s of some frames")
            return flight
        if path.suffix.lower() not in rasters.SUFFIXES:
            return read_photo(path, self.size_wh)
        try:
            return rasters.read_georeference(path) or read_photo(path, self.size_wh)
        except YOLOUAVError as error:
            # A multispectral camera's TIFF is a photo, and needs no extra.
            if not isinstance(error, BadFileError) and "pitch_deg" in (flight := read_photo(path, self.size_wh)):
                return flight
            raise


def _subtitles(video: Path) -> Path:
    for suffix in (".SRT", ".srt", ".Srt"):
        if (path := video.with_suffix(suffix)).is_file():
            return path
    raise BadFileError("no SRT file of the same name lies beside it. Turn on the aircraft's video subtitles")


def _record_of(path: Path, frame: int | None) -> Path | None:
    """Where `synth` keeps the pose of images/<split>/<frame>.jpg, or of a frame of videos/<split>/<scene>.mp4."""
    split, name = path.absolute().parent, path.stem if frame is None else f"{path.stem}_{frame:04d}"
    record = split.parent.parent / RECORDS / split.name / f"{name}.json"
    return record if record.is_file() else None


def _recorded(path: Path) -> dict[str, float]:
    """A generated frame's pose, which is exact."""
    flight = {key: value for key, value in read_record(path)["flight"].items() if key in _RECORDED}
    if len(flight) < len(_RECORDED):
        raise BadFileError(f"{path} lacks part of its pose. Delete it, and run `synth` again.")
    return flight | dict.fromkeys((*ERRORS, "altitude_error_m"), 0.0)
