"""UAV-OVD as a whole (section 3): trunk, hybrid encoder, queries chosen by similarity to the text, and decoder.

The paper decodes all prompts together, so that each changes the others' scores. Here the trained classes are always
decoded together, and each new word is decoded beside them in a group of its own.

Shapes are those of `detector`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from yolo_uav.nn.backbone import ClipTrunk
from yolo_uav.nn.boxes import refine, to_xyxy
from yolo_uav.nn.config import DetrConfig
from yolo_uav.nn.decoder import FusionDecoder
from yolo_uav.nn.denoising import make_denoising
from yolo_uav.nn.detector import anchors_of, best_cells
from yolo_uav.nn.encoder import HybridEncoder
from yolo_uav.nn.heads import LinearHead, box_head, score_head
from yolo_uav.nn.layers import tokens_of
from yolo_uav.nn.losses import dense_losses, query_losses, varifocal
from yolo_uav.nn.regions import RegionDetector
from yolo_uav.nn.targets import Targets
from yolo_uav.text.vocabulary import Vocabulary

MIN_QUERY_SHARE = 0.2
"""A training crop gets queries in proportion to its share of a tile's area, but no fewer than this share."""
NEW_WORDS_AT_ONCE = 8
FROZEN_UP_TO_STEPS = ((10_000, 5), (40_000, 3))
"""A short run leaves CLIP's trunk as it is, which makes its steps much cheaper."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """What is computed once for an image, whatever the prompts."""

    maps: list[Tensor]
    cells: Tensor
    """(B, A, W)"""
    anchors_cxcywh: Tensor
    """(A, 4)"""
    values: list[list[Tensor]]
    size_wh: tuple[int, int]
    trunk_maps: list[Tensor]


class TextDETR(RegionDetector):
    config: DetrConfig

    def __init__(self, config: DetrConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        width, text_width = config.width, vocabulary.name_embeddings.shape[1]
        self.trunk = ClipTrunk(config.clip, config.trunk_blocks, config.trunk_width, config.strides)
        self.encoder = HybridEncoder(self.trunk.channels, config)
        self.cell_embedding = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.cell_boxes = box_head(width)
        self.cell_scores = score_head(config, text_width)
        self.dense_scores = LinearHead(width, text_width) if config.loss_weights["dense"] else None
        self.text_projection = nn.Parameter(torch.randn(text_width, width) / width**0.5)
        self.text_norm = nn.LayerNorm(width)
        self.decoder = FusionDecoder(config)
        self.scores = score_head(config, text_width)
        self._add_proposer(self.trunk.channels, config.strides)

    def frozen_stages(self, planned_steps: int) -> int:
        return next((stages for limit, stages in FROZEN_UP_TO_STEPS if planned_steps < limit), 1)

    def encode(self, images: Tensor) -> Encoded:
        trunk_maps = self.trunk(images)
        maps = self.encoder(trunk_maps)
        cells = self.cell_embedding(torch.cat([tokens_of(x) for x in maps], dim=1))
        anchors = anchors_of(maps, self.config.strides)
        return Encoded(maps, cells, anchors, self.decoder.values(maps), (images.shape[3], images.shape[2]), trunk_maps)

    def _select(self, encoded: Encoded, similarity: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The `count` best cells for each row of `similarity` (B, G, A), as queries and boxes (B * G, K, ...)."""
        queries, anchors = (
            x.flatten(0, 1) for x in best_cells(encoded.cells, encoded.anchors_cxcywh, similarity, count)
        )
        return queries, refine(anchors, self.cell_boxes(queries))

    def _words(self, text: Tensor) -> Tensor:
        return self.text_norm(text @ self.text_projection)

    def losses(self, images: Tensor, text: Tensor, targets: Targets) -> dict[str, Tensor]:
        config, side_px = self.config, max(images.shape[2:])
        share = min(max(images.shape[2] * images.shape[3] / config.tile_px**2, MIN_QUERY_SHARE), 1)
        query_count = min(max(round(config.queries * share), 2 * targets.class_ids.shape[1]), config.queries)

        encoded, words = self.encode(images), self._words(text)
        with torch.no_grad():
            similarity = self.cell_scores.similarity(encoded.cells, text).amax(-1)
        queries, first_boxes = self._select(encoded, similarity[:, None], query_count)
        noisy = round(config.denoising_queries * share)
        denoising = make_denoising(targets, noisy, queries.shape[1])
        layers = self.decoder(
            torch.cat([words.take_along_dim(denoising.class_ids[..., None], dim=1), queries], dim=1),
            torch.cat([denoising.boxes_cxcywh, first_boxes], dim=1),
            self.decoder.enhance(words, encoded.maps),
            encoded.values,
            encoded.size_wh,
            denoising.hidden,
        )
        regions, boxes = map(torch.stack, zip(*layers, strict=True))
        logits, first = self.scores(regions, text), (self.cell_scores(queries, text), first_boxes)
        losses = self.weighted(query_losses(first, logits, boxes, denoising.assigned, targets, side_px))
        if self.dense_scores is not None:
            dense_logits = self.dense_scores.rough_logits(encoded.cells, text)
            losses["dense"] = self._dense_loss(encoded, dense_logits, targets, side_px)
        return losses | self._proposer_loss(encoded.trunk_maps, targets, side_px)

    def _dense_loss(self, encoded: Encoded, logits: Tensor, targets: Targets, side_px: int) -> Tensor:
        """A one-to-many loss as in RT-DETRv3, which the paper lacks. It weighs as much as all decoder layers."""
        boxes = refine(encoded.anchors_cxcywh, self.cell_boxes(encoded.cells))
        terms = dense_losses(logits, boxes, encoded.anchors_cxcywh, targets, side_px, self.config.strides, varifocal)
        total = torch.stack(list(self.weighted(terms).values())).sum()
        return self.config.loss_weights["dense"] * len(self.decoder.layers) * total

    def _guides(self, encoded: Encoded, text: Tensor) -> Tensor:
        return self.decoder.enhance(self._words(text).expand(len(encoded.cells), -1, -1), encoded.maps)

    def _decode(self, encoded: Encoded, similarity: Tensor, guides: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Run a group of queries for each row of `similarity` (B, G, A); return regions and boxes (B, G, K, ...)."""
        *_, last = self.decoder(*self._select(encoded, similarity, count), guides, encoded.values, encoded.size_wh)
        regions, boxes = (x.unflatten(0, similarity.shape[:2]) for x in last)
        return regions, to_xyxy(boxes)

    def propose(self, encoded: Encoded, trained: Tensor, faint: bool) -> tuple[Tensor, Tensor]:
        similarity = self.cell_scores.similarity(encoded.cells, trained).amax(-1)
        regions, boxes = self._decode(encoded, similarity[:, None], self._guides(encoded, trained), self.config.queries)
        return regions[:, 0], boxes[:, 0]

    def propose_new(self, encoded: Encoded, trained: Tensor, new: Tensor) -> tuple[Tensor, Tensor]:
        similarity = self.cell_scores.similarity(encoded.cells, new).mT
        shared, own = self._guides(encoded, trained)[:, None], self._guides(encoded, new).transpose(1, 2)[..., None, :]
        found = []
        for words in torch.arange(len(new), device=new.device).split(NEW_WORDS_AT_ONCE):
            guides = torch.cat([shared.expand(-1, len(words), -1, -1, -1), own[:, words]], dim=3).flatten(0, 1)
            found.append(self._decode(encoded, similarity[:, words], guides, self.config.new_word_queries))
        regions, boxes = (torch.cat(x, dim=1) for x in zip(*found, strict=True))
        return regions, boxes
