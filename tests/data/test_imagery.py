import io
import struct
import sys
import zlib

import cv2
import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from made_sources import write_map, write_video
from PIL import Image

from yolo_uav.data import levels
from yolo_uav.data.headers import upright_size
from yolo_uav.data.imagery import open_raster, read_image
from yolo_uav.data.videos import Video, video_bytes
from yolo_uav.errors import BadFileError, YOLOUAVError
from yolo_uav.records import PADDING_GREY

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
RGB[:2, :8], RGB[2:4, :8] = 0, 255  # Enough of both ends that the percentiles are the whole range.
BGR, GREY = RGB[..., ::-1], RGB[..., :1]
OPAQUE = np.full_like(GREY, 255)


def deep(values):
    return 7400 + 2 * values.astype(np.uint16)


def jpeg(**options):
    Image.fromarray(RGB).save(content := io.BytesIO(), "JPEG", **options)
    return content.getvalue()


@pytest.mark.parametrize(
    ("suffix", "values", "expected"),
    [
        (suffix, values, expected)
        for values, expected, suffixes in [
            (GREY, GREY, "png tif bmp"),
            (np.dstack([BGR, OPAQUE]), BGR, "png tif"),
            (deep(GREY), GREY, "png tif"),
            (deep(BGR), BGR, "png tif"),
            (np.dstack([deep(BGR), OPAQUE * np.uint16(257)]), BGR, "png tif"),
            (GREY.astype(np.int16) - 100, GREY, "tif"),
            (GREY * np.float32(0.04) + 20, GREY, "tif"),
            (GREY * 0.04 - 5, GREY, "tif"),
            (BGR / np.float32(255), BGR, "tif"),
        ]
        for suffix in suffixes.split()
    ],
)
def test_every_depth_and_layout_gives_the_8_bit_picture(suffix, values, expected, tmp_path):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), values)
    assert upright_size(path) == (64, 48)
    assert read_image(path).shape == BGR.shape
    assert (read_image(path) == expected).all()


@pytest.mark.parametrize("mode", ["LA", "P", "1", "CMYK"])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_pillows_other_modes(mode, suffix, tmp_path):
    image = Image.fromarray(RGB).convert(mode)
    image.save(path := tmp_path / f"a.{'tif' if mode == 'CMYK' else suffix}")
    assert np.abs(read_image(path)[..., ::-1] - np.array(image.convert("RGB"), int)).max() <= 1


@pytest.mark.parametrize(
    ("suffix", "is_deep"), [("jpg", 0), ("png", 0), ("png", 1), ("tif", 0), ("tif", 1), ("webp", 0)]
)
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_photos_are_turned_upright(suffix, is_deep, orientation, turns, tmp_path):
    image, exif = Image.fromarray(deep(GREY)[..., 0] if is_deep else RGB), Image.Exif()
    exif[0x0112] = orientation
    image.save(turned := tmp_path / f"turned.{suffix}", exif=exif)
    image.save(plain := tmp_path / f"plain.{suffix}")
    assert np.array_equal(read_image(turned), np.rot90(read_image(plain), turns))
    assert upright_size(turned) == read_image(turned).shape[1::-1]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"quality": 100}])
def test_a_whole_jpeg_opens_whatever_is_in_its_segments_or_follows_it(options, tmp_path):
    content = jpeg(**options)
    thermal = b"\xff\xe3" + struct.pack(">H", len(content) + 2) + content
    radiometric = content[:2] + thermal + content[2:] + content[:700]
    (path := tmp_path / "a.jpg").write_bytes(radiometric)
    assert np.array_equal(read_image(path), cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR))
    assert path.read_bytes() == radiometric


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(0, 0.95), st.sampled_from([b"", b"\xff\xd9", bytes(9000), b"\xff" * 9000]), st.sampled_from([1, 0.25]))
def test_a_cut_off_jpeg_never_opens_with_a_grey_bottom(tmp_path_factory, share, tail, factor):
    content, path = jpeg(quality=95), tmp_path_factory.getbasetemp() / "cut.jpg"
    path.write_bytes(content[: int(len(content) * share)] + tail)
    with pytest.raises(BadFileError, match=r"cut\.jpg cannot be decoded"):
        read_image(path, factor)


def test_too_many_pixels_are_refused_from_the_header(tmp_path):
    png = cv2.imencode(".png", BGR)[1].tobytes()
    header = b"IHDR" + struct.pack(">II", 40_000, 30_000) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(BadFileError, match="40000 x 30000 pixels, over the limit"):
        read_image(tmp_path / "a.png")
    sparse = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True, "bigtiff": "yes"}
    with pytest.warns(rasterio.errors.NotGeoreferencedWarning):
        rasterio.open(tmp_path / "a.tif", "w", "GTiff", 400_000, 300_000, 1, dtype="uint8", **sparse).close()
    assert upright_size(tmp_path / "a.tif") == (400_000, 300_000)
    with pytest.raises(BadFileError, match="400000 x 300000 pixels, over the limit"):
        open_raster(tmp_path / "a.tif")


def test_a_large_image_is_stretched_in_pieces_as_a_small_one_is_whole(monkeypatch):
    values = np.tile(deep(RGB).repeat(2, 0).repeat(2, 1), (2, 2, 1))
    expected = levels.to_8_bit(values)
    monkeypatch.setattr(levels, "CHUNK_VALUES", values.size // 4)
    assert np.array_equal(levels.to_8_bit(values), expected)


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (RGB, {"compress": "deflate", "tiled": True, "bigtiff": "yes"}),
        (deep(RGB), {"interleave": "band", "endianness": "big"}),
        (BGR, {"meanings": ["blue", "green", "red"]}),
        (deep(np.dstack([BGR, OPAQUE, OPAQUE])), {"descriptions": ["Blue", "Green", "Red", "NIR", "Red edge"]}),
        (np.dstack([RGB, OPAQUE] * 2) / 255, {}),
    ],
)
def test_a_maps_bands_come_as_bgr(bands, options, tmp_path):
    path = write_map(tmp_path / "a.tif", bands, **options)
    assert upright_size(path) == (64, 48)
    assert np.array_equal(read_image(path), BGR)
    assert np.array_equal(open_raster(path)[10:20, 30:], BGR[10:20, 30:])


@pytest.mark.parametrize("kind", ["value", "lowest", "nan", "alpha", "sixth", "mask"])
def test_no_data_is_grey_and_counts_for_no_percentile(kind, tmp_path):
    valid = np.ones(GREY.shape, bool)
    valid[20:] = False
    lowest, meanings = np.finfo(np.float32).min, ["red", "green", "blue", "undefined", "undefined", "alpha"]
    bands, options = {
        "value": (deep(RGB) * valid, {"nodata": 0}),
        "lowest": (np.where(valid, RGB / np.float32(9), lowest), {"nodata": lowest}),
        "nan": (np.where(valid, RGB / 9, np.nan), {}),
        "alpha": (np.dstack([RGB, OPAQUE * valid]), {}),
        "sixth": (np.dstack([deep(RGB), deep(RGB[..., :2]), OPAQUE]) * valid, {"meanings": meanings}),
        "mask": (deep(RGB) * valid, {"mask": valid[..., 0]}),
    }[kind]
    pixels, found = open_raster(write_map(tmp_path / "a.tif", bands, **options)).read((0, 0, 64, 48))
    assert np.array_equal(found, valid[..., 0])
    assert np.array_equal(pixels, np.where(valid, BGR, PADDING_GREY))


def test_files_beside_a_map_cannot_lead_to_others(tmp_path):
    path, other = write_map(tmp_path / "a.tif", GREY | 128), write_map(tmp_path / "other.tif", GREY[::2, ::2] * 0)
    band = f'<VRTRasterBand dataType="Byte" band="1"><SimpleSource><SourceFilename>{other}</SourceFilename>'
    text = f'<VRTDataset rasterXSize="32" rasterYSize="24">{band}</SimpleSource></VRTRasterBand></VRTDataset>'
    (tmp_path / "a.tif.ovr").write_text(text)
    with rasterio.open(path) as unguarded:
        assert not unguarded.read(out_shape=(24, 32)).any()
    assert open_raster(path).read((0, 0, 64, 48), 0.5)[0].min() >= 128
    (tmp_path / "a.tif.msk").write_text(text)
    with pytest.raises(BadFileError, match=r"a\.tif\.msk is no TIFF"):
        open_raster(path)


def test_without_rasterio_an_ordinary_map_opens_and_another_names_the_extra(tmp_path, monkeypatch):
    ordinary, deep_one = write_map(tmp_path / "a.tif", RGB), write_map(tmp_path / "b.tif", deep(RGB), nodata=0)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    assert np.array_equal(read_image(ordinary), BGR)
    with pytest.raises(YOLOUAVError, match=r"yolo_uav\[geo\]"):
        read_image(deep_one)


@pytest.mark.parametrize(("suffix", "codec"), [("avi", "MJPG"), ("mp4", "mp4v"), ("mkv", "MJPG")])
@pytest.mark.parametrize("padded", [False, True])
def test_a_cut_off_video_is_noticed_and_a_whole_one_is_not(suffix, codec, padded, tmp_path):
    path = write_video(tmp_path / f"a.{suffix}", [np.roll(BGR, 7 * n, 0) ^ n for n in range(20)], codec)
    content = path.read_bytes()
    assert video_bytes(path) == len(content)
    assert [number for number, _ in Video(path).frames(6)] == [5, 11, 17]
    path.write_bytes(content[: len(content) // 2].ljust(len(content) * padded, b"\0"))
    with pytest.raises(BadFileError, match=rf"a\.{suffix} .*cut off"):
        list(Video(path).frames())


def test_a_16_bit_video_keeps_its_values(tmp_path):
    settings = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
    writer = cv2.VideoWriter(str(tmp_path / "a.mkv"), cv2.VideoWriter_fourcc(*"FFV1"), 10, (64, 48), settings)
    writer.write(deep(GREY))
    writer.release()
    ((_, frame),) = Video(tmp_path / "a.mkv").frames()
    assert np.array_equal(frame, deep(GREY)[..., 0])
