"""From a model's config to its network."""

from typing import Any

from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.detr import TextDETR
from yolo_uav.nn.stock import stock_network
from yolo_uav.nn.yolo import TextYOLO
from yolo_uav.text.vocabulary import Vocabulary

NETWORKS: dict[str, Any] = {"detr": TextDETR, "yolo": TextYOLO, "stock": stock_network}


def build_network(config: ModelConfig, vocabulary: Vocabulary) -> Detector:
    """A network with random weights."""
    return NETWORKS[config.family](config, vocabulary)
