"""Put each object on the map once, from two photos that show the same ground. Their place and pose are made up."""

from pathlib import Path

from PIL import Image
from PIL.ExifTags import GPS, IFD

from yolo_uav import SAMPLE, YOLOUAV


def write_photo(path: Path, latitude_deg: float, longitude_deg: float) -> None:
    exif, north = Image.Exif(), {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (latitude_deg, 0, 0)}
    exif[IFD.GPSInfo] = north | {GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: (longitude_deg, 0, 0)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with Image.open(SAMPLE) as image:
        image.save(path, exif=exif, quality=95)


def main() -> Path:
    flight = Path("runs/data/flight")
    write_photo(flight / "1.jpg", 48.0, 11.0)
    write_photo(flight / "2.jpg", 48.00001, 11.0)  # The GPS has drifted by a metre.

    pose = {"height": 50, "pitch": -90, "yaw": 0, "fov": 80}  # A DJI drone's own photos state these.
    results = YOLOUAV().predict(flight, prompts=["car"], save_geojson=True, save_csv=True, **pose)
    print(results[0].to_pandas()[["name", "confidence", "latitude", "longitude", "error_m"]])
    return Path(results[0].save_dir) / "objects.geojson"


if __name__ == "__main__":
    print("The map is", main())
