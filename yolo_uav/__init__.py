"""Open-vocabulary object detection for drone and overhead imagery, as an extension of Ultralytics."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from yolo_uav.catalogue import SAMPLE
from yolo_uav.errors import YOLOUAVError

if TYPE_CHECKING:
    from yolo_uav.model import YOLOUAV, check
    from yolo_uav.tools import annotate, caption, synthesize

__version__ = "0.1.0"
__all__ = ["SAMPLE", "YOLOUAV", "YOLOUAVError", "__version__", "annotate", "caption", "check", "synthesize"]

# Ultralytics reads these once, as it is imported. Without them it sends analytics and runs pip.
os.environ.setdefault("YOLO_OFFLINE", "true")
os.environ.setdefault("YOLO_AUTOINSTALL", "false")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # It would ask PyPI for a newer release as it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")


def __getattr__(name: str) -> Any:
    """Import PyTorch only when the model is asked for, so that `yolo_uav --help` answers at once."""
    if name in ("YOLOUAV", "check"):
        return getattr(import_module("yolo_uav.model"), name)
    if name in ("annotate", "caption", "synthesize"):
        return getattr(import_module("yolo_uav.tools"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
