"""`track`: Ultralytics' trackers on what the pipeline finds, and a count of the distinct objects."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ultralytics.engine.results import Results
from ultralytics.trackers.track import TRACKER_MAP
from ultralytics.utils import ROOT, IterableSimpleNamespace

from yolo_uav.engine.sources import Frame
from yolo_uav.errors import BadFileError, MissingFileError, one_line, suggest
from yolo_uav.files import read_yaml
from yolo_uav.nn.boxes import nms

STOCK_TRACKERS = ROOT / "cfg" / "trackers"
DEFAULT_TRACKER = {"tracker_type": "botsort", "fuse_score": False}
"""BoT-SORT follows the camera's motion. With `fuse_score`, a small, faint object would keep losing its track."""
SAME_IOU = 0.6
"""Boxes of different classes that overlap more are one object."""
MOTION_PX = 960
"""The camera's motion is estimated on frames of about this width, at most."""


def tracker_settings(name: str | None) -> dict[str, Any]:
    """A user's YAML or one of Ultralytics'. What it leaves out comes from Ultralytics' file for its type."""
    stock = {path.stem: path for path in STOCK_TRACKERS.glob("*.yaml")}
    given: dict[str, Any] = DEFAULT_TRACKER
    if name is not None:
        path = Path(name := str(name)).expanduser()
        path = path if path.is_file() else stock.get(name.lower().removesuffix(".yaml"), path)
        if not path.is_file():
            hint = suggest(Path(name).stem, stock) or f" Give a YAML file, or one of: {', '.join(sorted(stock))}."
            raise MissingFileError(f"Tracker '{name}' was not found.{hint}")
        given = read_yaml(path)
    if (kind := str(given.get("tracker_type")).lower()) not in stock:
        raise BadFileError(f"{name}: tracker_type must be one of {', '.join(sorted(stock))}. Correct the file.")
    settings = read_yaml(stock[kind])
    for key, value in given.items():
        if type(settings.get(key)) in (int, float) and not isinstance(value, int | float):
            raise BadFileError(f"{name}: {key} must be a number. Correct the file.")
    settings |= given | {"tracker_type": kind}
    encoder = Path(str(settings.get("model")))
    if settings.get("with_reid") and not (encoder.suffix == ".onnx" and encoder.is_file()):
        raise BadFileError(
            f"{name}: with_reid needs `model:` to be an ONNX encoder on this machine. None is downloaded, and a .pt "
            "could run code. Give one, or set with_reid: False."
        )
    return settings


class Tally:
    """Counts each track once, under the class for which it has had the most confidence."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._votes: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, track_id: int, name: str, confidence: float) -> None:
        votes = self._votes[track_id]
        self.counts.subtract(leader for leader, _ in votes.most_common(1))
        votes.update({name: confidence})
        self.counts.update(leader for leader, _ in votes.most_common(1))

    def forget_all_but(self, track_ids: set[int]) -> None:
        for ended in self._votes.keys() - track_ids:
            del self._votes[ended]


class Tracks:
    """The tracks of one video, stream or folder of frames."""

    def __init__(self, frame: Frame, settings: dict[str, Any], number: int) -> None:
        self.number, self.sequence, self.size_wh, self.tally = number, frame.sequence, frame.size_wh, Tally()
        self.tracker = TRACKER_MAP[settings["tracker_type"]](IterableSimpleNamespace(**settings))
        if motion := getattr(self.tracker, "gmc", None):
            motion.downscale = max(motion.downscale, round(frame.size_wh[0] / MOTION_PX))

    def follow(self, result: Results) -> Results:
        result = result[nms(result.boxes.xyxy, result.boxes.conf, SAME_IOU)]
        # Rows of (x1, y1, x2, y2, id, confidence, class, index into the result).
        rows = self.tracker.update(result.boxes.numpy(), result.orig_img).reshape(-1, 8)
        for track_id, confidence, class_id in rows[:, 4:7].tolist():
            self.tally.add(int(track_id), result.names[int(class_id)], confidence)
        self.tally.forget_all_but({t.track_id for t in (*self.tracker.tracked_stracks, *self.tracker.lost_stracks)})
        result = result[torch.from_numpy(rows[:, 7].astype(np.int64))]
        result.update(boxes=torch.from_numpy(rows[:, :7]))
        result.counts = dict(+self.tally.counts)
        return result


class Tracking:
    """Gives each sequence its own tracks, and keeps the counts of all."""

    def __init__(self, name: str | None, device: torch.device) -> None:
        self.settings = tracker_settings(name) | {"device": device}
        self.tallies: list[tuple[str, Tally]] = []
        self._by_slot: dict[int, Tracks] = {}
        self._inherited: set[int] = set()

    def go_on_from(self, previous: "Tracking") -> None:
        """The next frame of each stream continues the last one, whatever it is called."""
        if previous.settings == self.settings:
            self.tallies, self._by_slot = previous.tallies, previous._by_slot
            self._inherited = set(self._by_slot)

    def follow(self, frame: Frame, result: Results) -> Results:
        tracks = self._by_slot.get(frame.slot)
        if tracks and frame.slot in self._inherited:
            tracks.sequence = frame.sequence
            self._inherited.remove(frame.slot)
        if not tracks or (tracks.sequence, tracks.size_wh) != (frame.sequence, frame.size_wh):
            try:
                tracks = self._by_slot[frame.slot] = Tracks(frame, self.settings, len(self.tallies))
            except ValueError as error:
                raise BadFileError(f"tracker: {one_line(error)}. Correct its YAML.") from None
            self.tallies.append((frame.sequence, tracks.tally))
        result = tracks.follow(result)
        result.sequence = tracks.number
        return result

    @property
    def counts(self) -> dict[str, int]:
        return dict(sum((tally.counts for _, tally in self.tallies), Counter[str]()).most_common())

    def __str__(self) -> str:
        each = [f"{name}: {_listed(tally.counts)}" for name, tally in self.tallies if len(self.tallies) > 1]
        return "\n".join([*each, f"Distinct objects: {_listed(Counter(self.counts))}"])


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in (+counts).most_common()) or "none"
