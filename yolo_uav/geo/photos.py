"""A photo's flight data, from its EXIF and the XMP that DJI's cameras write."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring
from PIL.ExifTags import GPS, Base

from yolo_uav.errors import BadFileError, one_line
from yolo_uav.geo.camera import focal_of_35mm
from yolo_uav.geo.poses import DISTORTION

MAX_XMP_BYTES = 1 << 20
MOST_CROP_FACTOR = 8.0
"""No drone's sensor is smaller, so a longer 35 mm equivalent has the digital zoom in it already."""
LENS_AGREEMENT = 0.15
"""A focal length in pixels that is further from the 35 mm equivalent's was left over from before a resize."""
CALIBRATED_ERROR, RTK_FIXED = 0.01, 50
EDITED, TURNED = 1.0, 2.0
"""`edited` is set if a program has saved the photo again, and is the second for one that saves only to turn it."""
_UNIT_MM = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
Tags = Mapping[Any, Any]


def flight_in(exif: Tags, gps: Tags, packet: bytes, size_wh: tuple[int, int], path: Path) -> dict[str, float]:
    """Whatever the tags and the XMP `packet` of the photo at `path` say, for an upright image of `size_wh`."""
    xmp = _xmp(packet, path)
    flight = {
        "altitude_m": _number(xmp.get("RelativeAltitude")),
        **{f"{axis.lower()}_deg": _number(xmp.get(f"Gimbal{axis}Degree")) for axis in ("Yaw", "Pitch", "Roll")},
        **_position(gps, xmp),
        **_lens(exif, xmp, size_wh),
    }
    if str(exif.get(Base.Model)).startswith("FC7") and flight["yaw_deg"] == 0:
        flight["yaw_deg"] = _number(xmp.get("FlightYawDegree"))  # The first Minis' gimbals cannot pan, and write 0.
    if math.isfinite(flight["pitch_deg"]):  # A gimbal's angles are the sensor's, however the image is turned to view.
        flight["orientation"] = _number(exif.get(Base.Orientation))
        if re.search("[a-z]{3}", software := str(exif.get(Base.Software, "")).lower()):  # Firmware gives a number.
            flight["edited"] = TURNED if "windows photo viewer" in software else EDITED
    return {key: value for key, value in flight.items() if math.isfinite(value)}


def _xmp(packet: bytes, path: Path) -> dict[str, str]:
    """The values by name, be they attributes, as cameras write them, or elements, as editors do."""
    if not isinstance(packet, bytes) or (not re.search(b"Gimbal|RelativeAltitude", packet)):
        return {}
    try:
        if len(packet) > MAX_XMP_BYTES:
            raise ParseError(f"it is over the limit of {MAX_XMP_BYTES >> 20} MB")
        root = fromstring(packet.strip(b"\0 \r\n"), forbid_dtd=True)
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        raise BadFileError(f"{path}: its XMP is invalid ({one_line(error)}). Use the camera's own file.") from None
    pairs = (pair for item in root.iter() for pair in ((item.tag, item.text or ""), *item.attrib.items()))
    return {name.rpartition("}")[2]: value for name, value in pairs}


def _position(gps: Tags, xmp: Tags) -> dict[str, float]:
    latitude = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), {"N": 1, "S": -1})
    longitude = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), {"E": 1, "W": -1})
    if math.isnan(latitude + longitude):
        latitude = _number(xmp.get("GpsLatitude"))
        longitude = _number(xmp.get("GpsLongitude", xmp.get("GpsLongtitude")))
    void = gps.get(GPS.GPSStatus) == "V" or xmp.get("GpsStatus") == "Invalid" or latitude == longitude == 0
    if void or not (abs(latitude) <= 90 and abs(longitude) <= 180):
        return {}
    error_m = _number(gps.get(GPS.GPSHPositioningError)) / math.sqrt(2) or math.nan
    if _number(xmp.get("RtkFlag")) == RTK_FIXED:
        error_m = max(_number(xmp.get("RtkStdLat")), _number(xmp.get("RtkStdLon")))
    return {"latitude_deg": latitude, "longitude_deg": longitude, "gps_error_m": error_m}


def _degrees(parts: Any, side: Any, signs: Mapping[str, int]) -> float:
    parts = parts if isinstance(parts, tuple) and parts else (parts,)
    unsigned = sum(_number(part) / 60**place for place, part in enumerate(parts[:3]))
    return unsigned * signs.get(str(side).strip("\0 ").upper(), math.nan)


def _lens(exif: Tags, xmp: Tags, size_wh: tuple[int, int]) -> dict[str, float]:
    """The best of a calibration, the sensor's pixel pitch and the 35 mm equivalent."""
    real_mm, equivalent_mm = _positive(exif.get(Base.FocalLength)), _positive(exif.get(Base.FocalLengthIn35mmFilm))
    zoom = max(1.0, _number(exif.get(Base.DigitalZoomRatio)))
    rough_px = focal_of_35mm(equivalent_mm * (1 if equivalent_mm / real_mm > MOST_CROP_FACTOR else zoom), size_wh)
    stated = [_positive(exif.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight)]
    scale = zoom * (max(size_wh) / max(stated) if math.isfinite(sum(stated)) else 1)
    calibrated_px = 2 * _positive(xmp.get("CalibratedOpticalCenterX"))
    resized = abs(calibrated_px / max(size_wh) - 1) > 0.05
    calibration_scale = zoom * max(size_wh) / calibrated_px if resized else scale
    unit_mm = _UNIT_MM.get(exif.get(Base.FocalPlaneResolutionUnit, 2), math.nan)
    calibrated = {"focal_error": CALIBRATED_ERROR}
    lenses = (
        calibrated | _dewarp(xmp, calibration_scale),
        calibrated | {"focal_px": _positive(xmp.get("CalibratedFocalLength")) * calibration_scale},
        {"focal_px": real_mm * _positive(exif.get(Base.FocalPlaneXResolution)) / unit_mm * scale},
        {"focal_px": rough_px},
    )
    sound = (lens for lens in lenses if lens["focal_px"] > 0)
    return next((lens for lens in sound if not abs(lens["focal_px"] / rough_px - 1) > LENS_AGREEMENT), {})


def _dewarp(xmp: Tags, scale: float) -> dict[str, float]:
    """`date;fx,fy,cx,cy,k1,k2,p1,p2,k3` is the lens's calibration, unless the camera has undone its distortion."""
    values = [_number(part) for part in xmp.get("DewarpData", "").rpartition(";")[2].split(",")]
    if len(values) != 9 or math.isnan(sum(values)) or _number(xmp.get("DewarpFlag")) != 0:
        return {"focal_px": math.nan}
    across, down, right, lower = (value * scale for value in values[:4])
    lens = {"focal_px": (across + down) / 2, "centre_right_px": right, "centre_down_px": lower}
    return lens | dict(zip(DISTORTION, values[4:], strict=True))


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
    return number if math.isfinite(number) else math.nan


def _positive(value: Any) -> float:
    return number if (number := _number(value)) > 0 else math.nan
