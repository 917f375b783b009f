"""DSR4-Faster R-CNN-AA, from torchvision's parts. Shapes are those of `detector`.

It departs from Faster R-CNN in that one box serves all classes, which lets an object of no class have one too.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection.faster_rcnn import FastRCNNConvFCHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import (
    AnchorGenerator,
    RegionProposalNetwork,
    RPNHead,
    concat_box_prediction_layers,
)
from torchvision.ops import box_iou, clip_boxes_to_image, nms, remove_small_boxes, roi_align

from yolo_uav.nn.config import FrcnnConfig
from yolo_uav.nn.detector import Candidates, Detector
from yolo_uav.nn.layers import cast_weights, fold
from yolo_uav.nn.targets import Targets
from yolo_uav.nn.vgg import VggTrunk
from yolo_uav.text.vocabulary import Vocabulary

PIXELS_PER_PROPOSAL, MIN_PROPOSALS = 1700, 24
"""The original's 300 at 960x540."""
MOST_PROPOSALS = 8
"""Times as many, in a dense image."""
PIXELS_PER_SAMPLE, SAMPLE_LIMITS = 700, (16, 256)
"""How many regions of a training crop the second stage learns from."""
HEAD_CHANNELS = 128
NEAR_IGNORED_IOU = 0.2


class Encoded(NamedTuple):
    images: ImageList
    features: Tensor


class _FloatHead(RPNHead):
    """torchvision decodes boxes in the precision of their deltas, and bfloat16 cannot count pixels."""

    def forward(self, x: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits, deltas = super().forward(x)
        return [logits[0].float()], [deltas[0].float()]


class _Proposer(RegionProposalNetwork):
    """Proposes in proportion to the image's area, and is not taught that ignored regions are background."""

    count: int

    def pre_nms_top_n(self) -> int:
        return 4 * self.count

    def post_nms_top_n(self) -> int:
        return self.count

    def for_prediction(self, encoded: Encoded) -> list[Tensor]:
        """A dense image gets a proposal for each anchor that is sure of an object, whatever else is in its batch.

        The counts stay tensors, so that they are part of an export's graph.
        """
        images, features = encoded
        anchors, found = self.anchor_generator(images, [features])[0], []
        each = (x.unflatten(0, (len(features), -1)) for x in concat_box_prediction_layers(*self.head([features])))
        for logits, deltas in zip(*each, strict=True):
            least = _least_proposals(encoded)
            count = (logits > 0).sum().maximum(least).minimum(MOST_PROPOSALS * least)
            best = logits[:, 0].topk((4 * count).clamp(max=logits.shape[0]))
            boxes = self.box_coder.decode_single(deltas[best.indices], anchors[best.indices])
            boxes = clip_boxes_to_image(boxes, images.image_sizes[0])
            sized = remove_small_boxes(boxes, self.min_size)
            found.append(boxes[sized[nms(boxes[sized], best.values[sized].sigmoid(), self.nms_thresh)[:count]]])
        return found

    def assign_targets_to_anchors(self, anchors: list[Tensor], targets: list[dict[str, Tensor]]) -> Any:
        labels, boxes = super().assign_targets_to_anchors(anchors, targets)
        for own, places, target in zip(labels, anchors, targets, strict=True):
            regions, centres = target["ignored"], (places[:, None, :2] + places[:, None, 2:]) / 2
            inside = ((centres > regions[:, :2]) & (centres < regions[:, 2:])).all(-1) & target["hides_all"]
            own[(own == 0) & (inside | (box_iou(places, regions) > NEAR_IGNORED_IOU)).any(1)] = -1
        return labels, boxes


class FasterRCNN(Detector):
    config: FrcnnConfig
    trunk: VggTrunk
    least_crop_px = 96

    def __init__(self, config: FrcnnConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.trunk = VggTrunk(config.backbone, config.se, config.downsample)
        sizes, ratios = config.anchor_shapes
        with torch.device("cpu"):  # Its anchors are no weights, so a checkpoint would not fill them in.
            generator = AnchorGenerator((sizes,), (ratios,))
        head = _FloatHead(self.trunk.channels, len(sizes) * len(ratios))
        self.rpn = _Proposer(generator, head, 0.7, 0.3, 256, 0.5, {}, {}, nms_thresh=0.7)
        self.sampling = RoIHeads(None, None, None, 0.5, 0.5, SAMPLE_LIMITS[1], 0.5, None, 0, 0, 0)
        pooled = self.trunk.channels, config.pool_cells, config.pool_cells
        convs = [HEAD_CHANNELS] * config.head_convs
        self.head = FastRCNNConvFCHead(pooled, convs, [config.head_width], norm_layer=nn.BatchNorm2d)
        self.background, self.boxes = nn.Linear(config.head_width, 1), nn.Linear(config.head_width, 4)
        self.classes = nn.Linear(config.head_width, max(len(vocabulary.names), 1))

    def frozen_stages(self, planned_steps: int) -> int:
        return 0

    def class_keys(self) -> list[str]:
        return ["classes.weight", "classes.bias"]

    def prepare_for_inference(self, dtype: torch.dtype) -> None:
        fold(self)
        cast_weights(nn.ModuleList([self.trunk, self.rpn, self.head]), dtype)

    def encode(self, images: Tensor) -> Encoded:
        sizes = [(images.shape[2], images.shape[3])] * len(images)
        return Encoded(ImageList(images, sizes), self.trunk(images).float())

    def _second_stage(self, encoded: Encoded, proposals: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """For all images' regions in a row: their embeddings, logits with the background's first, and box deltas."""
        scale = 1 / self.trunk.stride
        pooled = roi_align(encoded.features, proposals, self.config.pool_cells, scale, sampling_ratio=1, aligned=True)
        regions = self.head(pooled).float()
        with torch.autocast(regions.device.type, enabled=False):
            return regions, torch.cat([self.background(regions), self.classes(regions)], dim=1), self.boxes(regions)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        return self.losses(images, self.vocabulary.embeddings, targets)

    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        encoded, hides_all = self.encode(images), targets.ignored_classes.all(-1)
        parts = zip(targets.boxes_xyxy, targets.class_ids + 1, targets.ignored_xyxy, hides_all, strict=True)
        each = [{"boxes": b[c > 0], "labels": c[c > 0], "ignored": r, "hides_all": h} for b, c, r, h in parts]
        self.rpn.count = int(_least_proposals(encoded))
        proposals, first = self.rpn(encoded.images, {"0": encoded.features}, each)
        fewest, most = SAMPLE_LIMITS
        self.sampling.fg_bg_sampler.batch_size_per_image = min(max(_pixels(encoded) // PIXELS_PER_SAMPLE, fewest), most)
        proposals, _, labels, wanted = self.sampling.select_training_samples(proposals, each)
        _, logits, deltas = self._second_stage(encoded, proposals)

        # A region of background is right as background, or as any class that is ignored there.
        excused = targets.excused(pad_sequence(proposals, batch_first=True))
        excused = torch.cat([rows[: len(own)] for rows, own in zip(excused, proposals, strict=True)])
        labels, wanted = torch.cat(labels), torch.cat(wanted)
        right = F.one_hot(labels, logits.shape[1]).bool() | F.pad(excused & (labels == 0)[:, None], (1, 0))
        box = F.smooth_l1_loss(deltas[labels > 0], wanted[labels > 0], beta=1 / 9, reduction="sum")
        terms = {
            "object": first["loss_objectness"],
            "rpn_box": first["loss_rpn_box_reg"],
            "cls": (logits.logsumexp(1) - logits.masked_fill(~right, -torch.inf).logsumexp(1)).mean(),
            "box": box / len(labels),
        }
        return self.weighted(terms)

    def find_trained(self, encoded: Encoded, trained: Tensor, faint: bool) -> Candidates:
        proposals = self.rpn.for_prediction(encoded)
        regions, logits, deltas = self._second_stage(encoded, proposals)
        boxes, shares = self.sampling.box_coder.decode_single(deltas, torch.cat(proposals)), logits.softmax(1)
        # An export's shapes cannot depend on what it finds.
        most: Any = MOST_PROPOSALS * _least_proposals(encoded) if torch.jit.is_tracing() else max(map(len, proposals))
        places, start, table = torch.arange(most, device=boxes.device), 1, []
        for own in proposals:
            table.append((start + places) * (places < own.shape[0]))
            start = start + own.shape[0]

        def by_image(rows: Tensor) -> Tensor:
            """Row 0 fills up with zeros."""
            return torch.cat([rows.new_zeros(1, *rows.shape[1:]), rows])[torch.stack(table)]

        columns = boxes, shares[:, 1:], 1 - shares[:, 0], regions, logits[:, 1:] - logits[:, :1]
        return Candidates(*map(by_image, columns))


def _pixels(encoded: Encoded) -> int:
    height, width = encoded.images.image_sizes[0]
    return height * width


def _least_proposals(encoded: Encoded) -> Tensor:
    by_area = encoded.features.new_zeros((), dtype=torch.long) + _pixels(encoded) // PIXELS_PER_PROPOSAL
    return by_area.clamp(min=MIN_PROPOSALS)
