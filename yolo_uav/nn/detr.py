"""UAV-OVD as a whole (section 3): trunk, hybrid encoder, queries chosen by similarity to the text, and decoder.

The paper decodes all prompts together, so that each changes the others' scores. Here the trained classes are always
decoded together, whichever of them were asked for, and each new word is decoded beside them in a group of its own.
A prompt's result therefore never depends on the other prompts.

Shapes: B images, A cells of the three maps, K queries, C trained classes, G new words, E text width, W width.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.nn.backbone import STRIDES, ClipTrunk
from yolo_uav.nn.boxes import refine, to_xyxy
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.decoder import FusionDecoder
from yolo_uav.nn.denoising import make_denoising
from yolo_uav.nn.encoder import HybridEncoder
from yolo_uav.nn.heads import LinearHead, box_head, score_head
from yolo_uav.nn.layers import tokens_of
from yolo_uav.nn.losses import assigned_losses, hungarian, one_to_many
from yolo_uav.nn.targets import Targets
from yolo_uav.records import Detections
from yolo_uav.text.vocabulary import Prompts, Vocabulary, sample_classes

ANCHOR_STRIDES = 4
"""A cell's first guess is a square this many strides wide."""
MIN_QUERY_SHARE = 0.2
"""A training crop gets queries in proportion to its share of a tile's area, but no fewer than this share."""
NEW_WORDS_AT_ONCE = 8
CLASSES_PER_QUERY = 2
"""Of all pairs of a query and a trained class, prompted or not, only the best this many times the queries score."""
Found = tuple[Tensor, Tensor, Tensor, Tensor]
"""The first four fields of `Detections`, for a batch."""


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


class TextDETR(nn.Module):
    """Takes (B, 3, height, width) RGB in [0, 1], with sides that are multiples of `stride`."""

    stride = STRIDES[-1]

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        width, text_width = config.width, vocabulary.name_embeddings.shape[1]
        self.trunk = ClipTrunk(config.trunk_blocks, config.trunk_width)
        self.encoder = HybridEncoder(self.trunk.channels, config)
        self.cell_embedding = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.cell_boxes = box_head(width)
        self.cell_scores = score_head(config, text_width)
        self.dense_scores = LinearHead(width, text_width) if config.loss_weights["dense"] else None
        self.text_projection = nn.Parameter(torch.randn(text_width, width) / width**0.5)
        self.text_norm = nn.LayerNorm(width)
        self.decoder = FusionDecoder(config)
        self.scores = score_head(config, text_width)

    @property
    def names(self) -> dict[int, str]:
        return dict(enumerate(self.vocabulary.names))

    def encode(self, images: Tensor) -> Encoded:
        maps = self.encoder(self.trunk(images))
        cells = self.cell_embedding(torch.cat([tokens_of(x) for x in maps], dim=1))
        anchors = []
        for stride, x in zip(STRIDES, maps, strict=True):
            centres_yx = torch.cartesian_prod(*(torch.arange(n, device=x.device) + 0.5 for n in x.shape[2:]))
            anchors.append(F.pad(centres_yx.flip(1), (0, 2), value=ANCHOR_STRIDES) * stride)
        return Encoded(maps, cells, torch.cat(anchors), self.decoder.values(maps), (images.shape[3], images.shape[2]))

    def _select(self, encoded: Encoded, similarity: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The `count` best cells for each row of `similarity` (B, G, A), as queries and boxes (B * G, K, ...)."""
        chosen = similarity.topk(min(count, similarity.shape[-1])).indices
        image = torch.arange(len(chosen), device=chosen.device)[:, None, None]
        queries = encoded.cells[image, chosen].flatten(0, 1)
        return queries, refine(encoded.anchors_cxcywh[chosen.flatten(0, 1)], self.cell_boxes(queries))

    def _words(self, text: Tensor) -> Tensor:
        return self.text_norm(text @ self.text_projection)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """Return the weighted loss terms of a training batch."""
        config, side_px = self.config, max(images.shape[2:])
        slot_classes = sample_classes(targets.present, config.prompt_slots)
        text, targets = self.vocabulary.draw(slot_classes), targets.in_slots(slot_classes)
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
        logits = self.scores(regions, text)

        with torch.autocast(images.device.type, enabled=False):
            matching_logits = torch.cat([self.cell_scores(queries, text)[None], logits[:, :, noisy:]])
            matching = matching_logits, torch.cat([first_boxes[None], boxes[:, :, noisy:]])
            matched = assigned_losses(*matching, hungarian(*matching, targets, side_px), targets, side_px)
            restored = denoising.assigned.expand(len(logits), -1, -1)
            denoised = assigned_losses(logits[:, :, :noisy], boxes[:, :, :noisy], restored, targets, side_px)
        losses = {name: config.loss_weights[name] * (matched[name] + denoised[name]) for name in matched}
        if self.dense_scores is not None:
            dense_logits = self.dense_scores.similarity(encoded.cells, text).float() + self.dense_scores.bias
            losses["dense"] = self._dense_loss(encoded, dense_logits, targets, side_px)
        return losses

    def _dense_loss(self, encoded: Encoded, logits: Tensor, targets: Targets, side_px: int) -> Tensor:
        """Equation 6 on every cell, with several cells to an object (as in RT-DETRv3). Not in the paper.

        It weighs as much as all the decoder's layers together.
        """
        boxes = refine(encoded.anchors_cxcywh, self.cell_boxes(encoded.cells))
        with torch.autocast(boxes.device.type, enabled=False):
            assigned = one_to_many(logits, boxes, encoded.anchors_cxcywh[:, :2], targets)
            terms = assigned_losses(logits[None], boxes[None], assigned[None], targets, side_px)
        weights = self.config.loss_weights
        total = torch.stack([weights[name] * term for name, term in terms.items()]).sum()
        return weights["dense"] * len(self.decoder.layers) * total

    def detect(self, images: Tensor, prompts: Prompts, embeddings: bool = False) -> list[Detections]:
        """Return each image's candidates. A new word scores only the boxes that were decoded for it."""
        encoded = self.encode(images)
        trained = self.vocabulary.embeddings.to(images.device)
        guides = self._guides(encoded, trained)
        parts = []
        if any(prompts.classes):
            parts.append(self._find_trained(encoded, trained, guides, prompts))
        if len(prompts.new_embeddings):
            parts.append(self._find_new(encoded, trained, guides, prompts))
        boxes, scores, objectness, regions = (torch.cat(x, dim=1) for x in zip(*parts, strict=True))
        return [
            Detections(boxes[i], scores[i], objectness[i], regions[i].float() if embeddings else None)
            for i in range(len(images))
        ]

    def _guides(self, encoded: Encoded, text: Tensor) -> Tensor:
        return self.decoder.enhance(self._words(text).expand(len(encoded.cells), -1, -1), encoded.maps)

    def _decode(self, encoded: Encoded, similarity: Tensor, guides: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Run a group of queries for each row of `similarity` (B, G, A); return regions and boxes (B, G, K, ...)."""
        *_, last = self.decoder(*self._select(encoded, similarity, count), guides, encoded.values, encoded.size_wh)
        regions, boxes = (x.unflatten(0, similarity.shape[:2]) for x in last)
        return regions, to_xyxy(boxes)

    def _find_trained(self, encoded: Encoded, trained: Tensor, guides: Tensor, prompts: Prompts) -> Found:
        similarity = self.cell_scores.similarity(encoded.cells, trained).amax(-1)
        regions, boxes = (x[:, 0] for x in self._decode(encoded, similarity[:, None], guides, self.config.queries))
        scores = self.scores(regions, trained).sigmoid()
        best = scores.flatten(1).topk(min(CLASSES_PER_QUERY, len(trained)) * scores.shape[1]).values
        kept, zeros = scores * (scores >= best[:, -1:, None]), scores.new_zeros(scores.shape[:2])
        columns = [kept[..., list(found)].amax(-1) if found else zeros for found in prompts.classes]
        return boxes, torch.stack(columns, dim=-1), scores.amax(-1), regions

    def _find_new(self, encoded: Encoded, trained: Tensor, guides: Tensor, prompts: Prompts) -> Found:
        new = prompts.new_embeddings.to(trained.device)
        similarity = self.cell_scores.similarity(encoded.cells, new).mT
        own_guides = self._guides(encoded, new).transpose(1, 2)[..., None, :]
        found = []
        for words in torch.arange(len(new), device=new.device).split(NEW_WORDS_AT_ONCE):
            both = torch.cat([guides[:, None].expand(-1, len(words), -1, -1, -1), own_guides[:, words]], dim=3)
            regions, boxes = self._decode(
                encoded, similarity[:, words], both.flatten(0, 1), self.config.new_word_queries
            )
            score = self.scores(regions, new[words, None]).sigmoid()
            objectness = self.scores(regions, trained).sigmoid().amax(-1, keepdim=True).maximum(score)
            found.append((boxes, score, objectness, regions))
        boxes, score, objectness, regions = (torch.cat(x, dim=1).flatten(1, 2) for x in zip(*found, strict=True))
        columns = torch.tensor([i for i, classes in enumerate(prompts.classes) if not classes], device=new.device)
        own_column = F.one_hot(columns, len(prompts.names)).bool().repeat_interleave(score.shape[1] // len(new), dim=0)
        return boxes, score * own_column, objectness[..., 0], regions
