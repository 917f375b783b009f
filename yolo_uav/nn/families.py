"""From a model's config to its network."""

from yolo_uav.nn.config import DetrConfig, FrcnnConfig, ModelConfig, StockConfig, YoloConfig
from yolo_uav.nn.detector import Detector
from yolo_uav.nn.detr import TextDETR
from yolo_uav.nn.fusion import take_inputs
from yolo_uav.nn.segmenter import Segmenter
from yolo_uav.nn.stock.detr import StockDETR
from yolo_uav.nn.stock.yolo import StockYOLO
from yolo_uav.nn.yolo import TextYOLO
from yolo_uav.text.vocabulary import Vocabulary


def build_network(config: ModelConfig, vocabulary: Vocabulary) -> Detector:
    """A network with random weights."""
    return take_inputs(_for_colour(config.for_colour(), vocabulary), config)


def _for_colour(config: ModelConfig, vocabulary: Vocabulary) -> Detector:
    match config:
        case DetrConfig():
            return TextDETR(config, vocabulary)
        case YoloConfig():
            return (Segmenter if config.prototypes else TextYOLO)(config, vocabulary)
        case FrcnnConfig():
            from yolo_uav.nn.frcnn import FasterRCNN

            return FasterRCNN(config, vocabulary)
        case StockConfig():
            return (StockDETR if config.head == "RTDETRDecoder" else StockYOLO)(config, vocabulary)
    raise NotImplementedError(config.family)
