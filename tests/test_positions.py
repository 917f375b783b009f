"""From pixels to places, for photos and GeoTIFFs."""

import json
import pickle
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_flights import HOME, found, lonlat, metres, outputs, photo, project, xmp
from made_sources import write_map
from PIL import Image, ImageOps
from PIL.ExifTags import Base
from rasterio import Affine

from yolo_uav.geo.poses import Pose

SIZE = (400, 300)
FOCAL_PX = 24 / 43.2666 * 500
BOX = (190, 140, 210, 160)


def located(path, pixels, size_wh=SIZE, home=HOME, **given):
    latitude, longitude, _ = found(outputs(**given), path, size_wh, []).locate(pixels).T
    return metres(longitude, latitude, home)


def flight_of(path, size_wh=SIZE, **given):
    return outputs(**given).origin(path, size_wh).flight


def test_a_nadir_photo_worked_by_hand(tmp_path):
    """Heading east with 90 degrees across, from 50 m: the right edge is 50 m south, and the top 37.5 m east."""
    path = photo(tmp_path / "a.jpg", SIZE, angles_deg=(90, -90, 0))
    assert located(path, [(400, 150), (200, 0)], fov=90) == pytest.approx(np.array([(0, -50), (37.5, 0)]), abs=0.002)


def test_flight_data_is_read_whatever_the_file_is_called(tmp_path):
    path = photo(tmp_path / "a.webp", SIZE).rename(tmp_path / "a.jpg")
    assert located(path, [(400, 150)], fov=90)[0] == pytest.approx((50, 0), abs=0.01)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.tuples(st.floats(-180, 180), st.floats(-80, 80)).filter(lambda place: abs(place[1]) > 1e-3),
    st.tuples(st.floats(-180, 180), st.floats(-110, -40), st.floats(-180, 180)),
    st.tuples(st.floats(0, 400), st.floats(60, 240)),
)
def test_a_place_projects_back_to_its_pixel(tmp_path_factory, place, angles_deg, pixel):
    path = photo(tmp_path_factory.getbasetemp() / "any.jpg", (8, 6), place, 50, angles_deg)
    east, north = located(path, [pixel], home=place)[0]
    assert project((east, north, 0), (0, 0, 50), angles_deg, FOCAL_PX, SIZE) == pytest.approx(pixel, abs=0.1)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_turning_a_photo_does_not_move_what_it_shows(tmp_path, orientation):
    angles_deg, pixels = (25, -55, 4), np.zeros((300, 400, 3), np.uint8)
    x, y = project((20, 30, 0), (0, 0, 50), angles_deg, FOCAL_PX, SIZE)
    cv2.circle(pixels, (int(x), int(y)), 3, (255, 255, 255), -1)
    path = photo(tmp_path / "a.jpg", pixels, angles_deg=angles_deg, tags={Base.Orientation: orientation})
    upright = np.array(ImageOps.exif_transpose(Image.open(path)))[..., 0]
    spot = np.argwhere(upright > 128).mean(0)[::-1] + 0.5
    assert located(path, [spot], upright.shape[::-1])[0] == pytest.approx((20, 30), abs=0.2)
    ground = outputs().origin(path, upright.shape[::-1]).ground
    shares = ground.footprint @ (20, 30, 1)
    assert shares[:2] / shares[2] * upright.shape[::-1] == pytest.approx(spot, abs=1)


@pytest.mark.parametrize(
    ("quarters", "software", "neighbour", "said"),
    [
        (2, "Lightroom", True, "an editor has turned it"),
        (1, "Lightroom", True, "an editor has turned it"),
        (0, "Microsoft Windows Photo Viewer 10.0", True, ""),
        (2, "Microsoft Windows Photo Viewer 10.0", False, "taken to be upside down"),
        (0, "Lightroom", False, ""),
        (3, "Lightroom", False, "No position"),
    ],
)
def test_a_photo_whose_pixels_an_editor_has_turned(tmp_path, log, quarters, software, neighbour, said):
    """At 0.25 m a pixel, the second photo is 20 m east of the first, and is upside down too."""
    land = cv2.resize(np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8), (480, 300), interpolation=2)
    path = photo(tmp_path / "a.jpg", np.rot90(land[:, :400], quarters), tags={Base.Software: software})
    if neighbour:
        photo(tmp_path / "b.jpg", land[::-1, :79:-1], tuple(map(float, lonlat(20, 0))), tags={Base.Software: software})
    marked = np.zeros((300, 400), bool)
    marked[50, 300] = True
    upright = np.rot90(marked, quarters)
    fov = np.degrees(2 * np.arctan(upright.shape[1] / 400))
    place_m = located(path, np.argwhere(upright)[:, ::-1] + 0.5, upright.shape[::-1], fov=fov)[0]
    assert np.isnan(place_m).all() if said == "No position" else place_m == pytest.approx((25.125, 24.875), abs=0.01)
    assert said in log.text and len(log.records) == bool(said)


PLANE = {Base.FocalLength: 8.0, Base.FocalPlaneXResolution: 350.0, Base.FocalPlaneResolutionUnit: 4}


@pytest.mark.parametrize(
    ("size_wh", "tags", "more", "focal_px"),
    [
        ((5472, 3648), {}, {}, 3648),
        ((4000, 2250), {}, {}, 2773.5),
        ((2250, 4000), {}, {}, 2773.5),
        ((4000, 3000), {Base.DigitalZoomRatio: 2.0, Base.FocalLength: 4.5}, {}, 5547),
        ((4000, 3000), {Base.DigitalZoomRatio: 2.0, Base.FocalLength: 4.5, Base.FocalLengthIn35mmFilm: 48}, {}, 5547),
        ((4000, 3000), {Base.DigitalZoomRatio: 0.0}, {}, 2773.5),
        ((4000, 3000), PLANE, {}, 2800),
        ((2000, 1500), PLANE | {Base.ExifImageWidth: 4000, Base.ExifImageHeight: 3000}, {}, 1400),
        ((2000, 1500), PLANE, {}, 1386.75),
        ((5472, 3648), {}, {"CalibratedFocalLength": 3666.7, "CalibratedOpticalCenterX": 2736}, 3666.7),
        ((2736, 1824), {}, {"CalibratedFocalLength": 3666.7, "CalibratedOpticalCenterX": 2736}, 1833.35),
    ],
)
def test_lenses(tmp_path, size_wh, tags, more, focal_px):
    path = photo(tmp_path / "a.jpg", (8, 6), tags=tags, **more)
    assert flight_of(path, size_wh)["focal_px"] == pytest.approx(focal_px, abs=0.1)


def test_distortion_that_the_camera_left_in_is_taken_out(tmp_path):
    data = "2020-01-01;280,280,3,-2,-0.2,0.05,0.004,-0.003,0.01"
    lens = np.array([(280.0, 0, 203), (0, 280, 148), (0, 0, 1)]), np.array([-0.2, 0.05, 0.004, -0.003, 0.01])
    pixel = cv2.projectPoints(np.array([(30.0, -20, 50)]), np.zeros(3), np.zeros(3), *lens)[0].ravel()
    assert located(photo(tmp_path / "a.jpg", SIZE, DewarpData=data, DewarpFlag=0), [pixel])[0] == pytest.approx(
        (30, 20), abs=0.01
    )
    assert "k1" not in flight_of(photo(tmp_path / "b.jpg", SIZE, DewarpData=data, DewarpFlag=1))


def test_other_ways_to_write_a_pose(tmp_path):
    elements = b'<x xmlns:d="d"><d:GimbalPitchDegree>-45</d:GimbalPitchDegree><d:GpsLatitude>-3.5</d:GpsLatitude>'
    path = photo(tmp_path / "a.jpg", SIZE, None, packet=elements + b"<d:GpsLongtitude>+7.25</d:GpsLongtitude></x>\0")
    assert flight_of(path).items() >= {"pitch_deg": -45, "latitude_deg": -3.5, "longitude_deg": 7.25}.items()
    for model, yaw_deg in (("FC7303", 70), ("M3E", 0)):
        assert flight_of(photo(path, SIZE, tags={Base.Model: model}, FlightYawDegree=70))["yaw_deg"] == yaw_deg
    assert flight_of(photo(path, SIZE, RtkFlag=50, RtkStdLat=0.02, RtkStdLon=0.01))["gps_error_m"] == 0.02


@pytest.mark.parametrize("pitch_deg", [-30, -45, -60, -90])
@pytest.mark.parametrize(("name", "size_m"), [("parked cars", (1.8, 4.5, 1.5)), ("Person", (0.5, 0.4, 1.75))])
def test_a_box_is_placed_where_its_object_stands(tmp_path, pitch_deg, name, size_m):
    place_m = np.array([12, 50 / np.tan(np.radians(-pitch_deg)) + 8, 0])
    corners_m = place_m + np.array([(x, y, z) for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (0, 1)]) * size_m
    pixels = project(corners_m, (0, 0, 50), (0, pitch_deg, 0), FOCAL_PX, SIZE)
    path = photo(tmp_path / "a.jpg", SIZE, angles_deg=(0, pitch_deg, 0))
    [feature] = found(outputs([name]), path, SIZE, [*pixels.min(0), *pixels.max(0)]).to_geojson()["features"]
    assert metres(*feature["geometry"]["coordinates"]) == pytest.approx(place_m[:2], abs=0.25)


def test_the_error_is_the_spread_that_the_assumed_sensors_give():
    flight = {"latitude_deg": 47.25, "longitude_deg": 8.5, "altitude_m": 50, "yaw_deg": 0, "pitch_deg": -45}
    flight, point = flight | {"focal_px": 300}, np.array([[330.0, 110, 330, 110]])
    spreads = {"altitude_m": np.hypot(1, 2.5), "yaw_deg": 3, "pitch_deg": 1, "roll_deg": 1, "focal_px": 9}
    rng = np.random.default_rng(0)
    tried = [flight | {key: rng.normal(flight.get(key, 0), s) for key, s in spreads.items()} for _ in range(600)]
    places_m = metres(*np.concatenate([Pose(one, SIZE).place(point, np.zeros(1)).lonlat for one in tried]).T)
    spread_m = np.sqrt(places_m.var(0).sum() + 2 * 1.5**2)
    assert Pose(flight, SIZE).place(point, np.zeros(1)).error_m[0] == pytest.approx(spread_m, rel=0.08)


def test_arguments_supply_and_replace_flight_data(tmp_path):
    bare = photo(tmp_path / "a.jpg", SIZE, tags={Base.FocalLengthIn35mmFilm: None}, packet=xmp())
    assert located(bare, [(200, 150)], height=30, pitch=-45, yaw=-90, fov=60)[0] == pytest.approx((-30, 0), abs=0.01)
    below = photo(tmp_path / "b.jpg", SIZE, height_m=-12, angles_deg=(0, -45, 0))
    assert located(below, [(200, 150)], height=80)[0] == pytest.approx((0, 80), abs=0.01)


ENTITIES = b'<!DOCTYPE x [<!ENTITY a "-90">]><x GimbalPitchDegree="&a;"/>'


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"place": None}, "no GPS position"),
        ({"place": (0, 0)}, "no GPS position"),
        ({"height_m": None}, "Give height="),
        ({"height_m": -3}, "below the take-off point"),
        ({"angles_deg": (None, "nan", 0)}, "Give pitch= yaw="),
        ({"tags": {Base.FocalLengthIn35mmFilm: 0}}, "Give fov="),
        ({"angles_deg": (0, 5, 0)}, "miss"),
        ({"packet": ENTITIES}, "its XMP is invalid"),
    ],
)
def test_no_position_is_invented_and_the_cause_is_said_once(tmp_path, log, changes, cause):
    path, call = photo(tmp_path / "a.jpg", SIZE, **changes), outputs()
    results = [found(call, path, SIZE, BOX) for _ in range(3)]
    assert not log.text
    for result in results:
        [feature] = result.to_geojson()["features"]
        assert feature["geometry"] is None and feature["properties"]["error_m"] is None
        assert cause in feature["properties"]["note"]
    assert len(log.records) == 1 and cause in log.text and "a.jpg" in log.text


def test_a_damaged_header_gives_a_place_or_a_cause(tmp_path):
    rng, path = np.random.default_rng(0), photo(tmp_path / "a.jpg", (8, 6), tags=PLANE, CalibratedFocalLength=280)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(300):
        damaged = whole.copy()
        damaged[rng.integers(2, 330, 3)] = rng.integers(0, 16, 3)
        path.write_bytes(damaged.tobytes())
        [feature] = found(outputs(), path, SIZE, BOX).to_geojson()["features"]
        assert bool(feature["geometry"]) != bool(feature["properties"]["note"])
        json.dumps(feature, allow_nan=False)


def test_an_array_does_not_borrow_the_pose_of_a_file_of_its_name(tmp_path):
    result = found(outputs(), photo(tmp_path / "image0.jpg", SIZE), SIZE, BOX, on_disk=False)
    assert result.to_pandas().latitude.isna().all()


def test_a_generated_frame_has_its_recorded_pose():
    root = Path(__file__).parent / "stored" / "synth-1"
    recorded = json.loads((root / "records/train/s0000_0000.json").read_text())["flight"]
    image = root / "images/train/s0000_0000.jpg"
    flight = flight_of(image, Image.open(image).size)
    assert all(flight[key] == pytest.approx(recorded[key]) for key in ("latitude_deg", "yaw_deg", "focal_px"))
    assert outputs().origin(root / "videos/train/s0000.mp4", SIZE, 0, 0.0).flight["yaw_deg"] == recorded["yaw_deg"]


def geotiff(path, crs, transform):
    return write_map(path, np.zeros((20, 40, 1), np.uint8), crs=crs, transform=transform)


@pytest.mark.parametrize(
    ("crs", "transform", "place", "gsd_m"),
    [
        ("EPSG:32632", Affine(0.5, 0, 499_995, 0, -0.5, 2), (9, 0), 0.5 / 0.9996),
        ("EPSG:32632", Affine(0.3, 0.4, 499_995.4, 0.4, -0.3, -2.8), (9, 0), 0.5 / 0.9996),
        ("EPSG:4326", Affine(1e-5, 0, 189.9999, 0, -1e-5, 45.00004), (-170, 45), np.sqrt(0.78847 * 1.11132)),
        ("EPSG:3857", Affine(1, 0, -10, 0, -1, 8_399_741.89), (0, 60), 0.5008),
    ],
)
def test_geotiffs(tmp_path, crs, transform, place, gsd_m):
    result = found(outputs(height=5), geotiff(tmp_path / "a.TIF", crs, transform), (40, 20), (8, 2, 12, 6))
    [feature] = pickle.loads(pickle.dumps(result)).to_geojson()["features"]
    assert feature["geometry"]["coordinates"] == pytest.approx(place, abs=1e-7)
    assert result.origin.flight == pytest.approx({"gsd_m": gsd_m}, rel=1e-3)
    assert result.origin.ground.footprint @ (*metres(*place, result.origin.ground.anchor_lonlat), 1) == pytest.approx(
        (0.25, 0.2, 1), abs=1e-3
    )


@pytest.mark.parametrize(
    ("crs", "cause"), [(None, "no CRS"), ("EPSG:4326", "no place on Earth"), ('LOCAL_CS["site"]', "no place on Earth")]
)
def test_a_geotiff_that_leads_nowhere(tmp_path, crs, cause):
    path = geotiff(tmp_path / "a.tif", crs, Affine(1, 0, 500_000, 0, -1, 4_000_000))
    assert cause in found(outputs(), path, (40, 20), BOX).to_geojson()["features"][0]["properties"]["note"]


def test_a_tiff_photo_needs_no_extra_and_a_geotiff_names_it(tmp_path, monkeypatch):
    packet = xmp(GimbalPitchDegree=-90, GimbalYawDegree=0, RelativeAltitude=50, GpsLatitude=47.25, GpsLongitude=8.5)
    Image.new("I;16", SIZE).save(band := tmp_path / "band.tif", tiffinfo={Base.XMLPacket: packet})
    mosaic = geotiff(tmp_path / "map.tif", "EPSG:32632", Affine(1, 0, 500_000, 0, -1, 0))
    for _ in range(2):
        assert located(band, [(400, 150)], fov=90)[0] == pytest.approx((50, 0), abs=0.01)
        monkeypatch.setitem(sys.modules, "rasterio", None)
    assert "yolo_uav[geo]" in outputs().origin(mosaic, (40, 20)).ground
