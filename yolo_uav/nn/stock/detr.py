"""Stock RT-DETR. Shapes are those of `detector`."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.boxes import to_cxcywh, to_xyxy
from yolo_uav.nn.config import StockConfig
from yolo_uav.nn.detector import Candidates
from yolo_uav.nn.heads import PRIOR_LOGIT
from yolo_uav.nn.losses import query_losses
from yolo_uav.nn.stock.base import Encoded, StockDetector
from yolo_uav.nn.targets import Targets
from yolo_uav.records import PADDING_GREY
from yolo_uav.text.vocabulary import Vocabulary


class StockDETR(StockDetector):
    """RT-DETR holds boxes as shares of its input. So that is always the same square, and the decoder is in float32."""

    fixed_input, head_takes_any_precision = True, False

    def __init__(self, config: StockConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary, max(len(vocabulary.names), 1))
        for scores in (self.head.enc_score_head, *self.head.dec_score_head):
            nn.init.constant_(scores.bias, PRIOR_LOGIT)  # Ultralytics' prior is right only for 80 classes.

    def class_keys(self) -> list[str]:
        return [key for key in self.state_dict() if "score_head" in key or "class_embed" in key]

    def encode(self, images: Tensor) -> Encoded:
        height, width = images.shape[2:]
        side = max(height, width, math.ceil(self.config.tile_px / 32) * 32)
        return super().encode(F.pad(images, (0, side - width, 0, side - height), value=PADDING_GREY / 255))

    def _decode(self, encoded: Encoded, text: Tensor, batch: dict[str, Any] | None = None) -> Any:
        maps = [x.float() for x in self._maps(encoded, text)]
        self.head.shapes = []  # Its cached anchors may be from another device, or from inference mode.
        with torch.autocast(maps[0].device.type, enabled=False):
            return self.head(maps, batch)

    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        encoded, valid = self.encode(images), targets.valid
        side_px = encoded.size_hw[0]
        image, place = valid.nonzero(as_tuple=True)
        batch = {
            "cls": targets.class_ids[valid],
            "bboxes": to_cxcywh(targets.boxes_xyxy[valid]) / side_px,
            "batch_idx": image,
            "gt_groups": valid.sum(1).tolist(),
        }
        boxes, logits, first_boxes, first_logits, denoising = self._decode(encoded, text, batch)
        noisy = denoising["dn_num_split"][0] if denoising else 0
        restored = torch.full((len(images), noisy), -1, device=images.device)
        for index, queries in enumerate(denoising["dn_pos_idx"] if denoising else ()):
            restored[index, queries] = place[denoising["dn_gt_idx"][index]].repeat(denoising["dn_num_group"])
        first = first_logits, first_boxes * side_px
        return self.weighted(query_losses(first, logits, boxes * side_px, restored, targets, side_px))

    def find_trained(self, encoded: Encoded, trained: Tensor, faint: bool) -> Candidates:
        boxes, logits, *_ = self._decode(encoded, trained)[1]
        scores = logits[-1].sigmoid()
        return Candidates(to_xyxy(boxes[-1] * encoded.size_hw[0]), scores, scores.amax(-1))
