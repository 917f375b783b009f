"""Cutting a large image into overlapping tiles, and joining what was found in them.

Two boxes from neighbouring tiles are one object if they agree within the strip that both tiles saw. That holds for an
object that both saw whole and for the pieces of one that neither did, and not for a small object on a large one.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor

from yolo_uav.data.scaling import round_up
from yolo_uav.nn.boxes import intersection, iou, pair_ious

MIN_OVERLAP_PX = 16
EDGE_PX = 3
"""A box this near to a tile's inner edge is taken to be cut by it."""
MIN_AGREEMENT = 0.5
MIN_PIECE_CONFIDENCE = 0.25
"""A piece extends a cut object only if it has this share of the best piece's confidence."""
Rivals = Callable[[Tensor], Tensor]
"""Gives each row a group; only rows of one group can be the same object."""


def tile_grid(size_wh: tuple[int, int], tile_px: int | None, overlap: float, stride: int) -> Tensor:
    """(tiles, 4) as x1, y1, x2, y2: the fewest equal tiles of at most `tile_px`, made no larger than they must be."""
    spans = []
    for length in size_wh:
        if tile_px is None or length <= tile_px:
            spans.append([(0, length)])
            continue
        shared = max(round(tile_px * overlap), MIN_OVERLAP_PX)
        count = math.ceil((length - shared) / (tile_px - shared))
        side = min(round_up((length + (count - 1) * shared) / count, stride), tile_px)
        starts = [round(index * (length - side) / (count - 1)) for index in range(count)]
        spans.append([(start, start + side) for start in starts])
    return torch.tensor([(x1, y1, x2, y2) for (y1, y2), (x1, x2) in product(spans[1], spans[0])])


def join_tiles(found: Sequence[Tensor], tiles_xyxy: Tensor, rivals: Rivals, large: Tensor | None = None) -> Tensor:
    """Join each tile's rows of (x1, y1, x2, y2, confidence, class), in its own pixels, into the image's, best first.

    `large` holds the rows of a pass over the whole image, in the image's pixels.
    """
    if len(found) == 1 and large is None:
        return found[0]
    tiles = tiles_xyxy.float()
    # A tile's interior stops short of its inner edges, and reaches past the edges that are the image's too.
    outer = tiles == torch.cat([tiles[0, :2], tiles[-1, 2:]])
    interiors = tiles + torch.tensor([1, 1, -1, -1]) * torch.where(outer, -EDGE_PX, EDGE_PX)
    neighbours = [(intersection(tile, tiles) > 0).nonzero()[:, 0] for tile in tiles]

    kept, cut = [], []
    for tile, rows in enumerate(found):
        rows = rows + torch.cat([tiles[tile, :2].repeat(2), torch.zeros(rows.shape[1] - 4)])
        is_cut = ~_inside(rows[:, :4], interiors[tile])
        seen_better = is_cut & _inside(rows[:, None, :4], interiors[neighbours[tile]]).any(1)
        kept.append(rows[~seen_better])
        cut.append(is_cut[~seen_better])

    if large is not None and len(large):
        large, stay = _against_large(kept, cut, tiles, rivals, large)
        kept, cut = ([x[stays] for x, stays in zip(both, stay, strict=True)] for both in (kept, cut))
        kept, cut = [*kept, large], [*cut, torch.zeros(len(large), dtype=torch.bool)]

    starts = torch.tensor([0, *map(len, kept)]).cumsum(0)
    links = [torch.zeros(0, 2, dtype=torch.long)]
    for a, others in enumerate(neighbours):
        for b in others[others > a].tolist():
            strip = torch.cat([tiles[[a, b], :2].amax(0), tiles[[a, b], 2:].amin(0)])
            links.append(_same_objects(kept[a], kept[b], strip, rivals) + starts[[a, b]])
    return _merged(torch.cat(kept), torch.cat(cut), torch.cat(links))


def _against_large(
    kept: Sequence[Tensor], cut: Sequence[Tensor], tiles: Tensor, rivals: Rivals, large: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Settle which pass reports an object that both found. Returns the rows of `large` and of each tile that stay.

    The more confident box wins, except that a piece gives way to a whole box that is not far fainter, and leaves
    it its confidence.
    """
    confidence, beaten, stay = large[:, 4].clone(), torch.zeros(len(large), dtype=torch.bool), []
    for rows, is_cut, tile in zip(kept, cut, tiles, strict=True):
        near = (intersection(large[:, :4], tile) > 0).nonzero()[:, 0]
        if not len(near):
            stay.append(torch.ones_like(is_cut))
            continue
        boxes, scores = large[near, :4], large[near, 4]
        # A piece is compared with what its tile holds of a large box, and any other row with all of that box.
        agreement = pair_ious(rows[:, :4], boxes)
        agreement[is_cut] = pair_ious(rows[is_cut, :4], boxes.clamp(tile[:2].repeat(2), tile[2:].repeat(2)))
        same = (agreement > MIN_AGREEMENT) & (rivals(rows)[:, None] == rivals(large[near]))
        wins = same & (scores >= (rows[:, 4] * torch.where(is_cut, MIN_PIECE_CONFIDENCE, 1))[:, None])
        lost = wins.any(1)
        confidence.scatter_reduce_(0, near[(wins[lost] * scores).argmax(1)], rows[lost, 4], "amax")
        beaten[near] |= same[~is_cut & ~lost].any(0)
        stay.append(~lost)
    return torch.column_stack([large[:, :4], confidence, large[:, 5:]])[~beaten], stay


def _inside(boxes_xyxy: Tensor, regions_xyxy: Tensor) -> Tensor:
    return ((boxes_xyxy[..., :2] >= regions_xyxy[..., :2]) & (boxes_xyxy[..., 2:] <= regions_xyxy[..., 2:])).all(-1)


def _same_objects(a: Tensor, b: Tensor, strip_xyxy: Tensor, rivals: Rivals) -> Tensor:
    """(pairs, 2) rows of two tiles that are each other's best match within the strip that the tiles share."""
    in_a, in_b = ((intersection(rows[:, :4], strip_xyxy) > 0).nonzero()[:, 0] for rows in (a, b))
    if not len(in_a) or not len(in_b):
        return torch.zeros(0, 2, dtype=torch.long)
    a, b, limits = a[in_a], b[in_b], (strip_xyxy[:2].repeat(2), strip_xyxy[2:].repeat(2))
    agreement = iou(a[:, None, :4].clamp(*limits), b[:, :4].clamp(*limits))
    possible = (agreement > MIN_AGREEMENT) & (rivals(a)[:, None] == rivals(b))
    affinity = possible * agreement * a[:, 4:5] * b[:, 4]
    best, partner = affinity.max(1)
    mutual = (best > 0) & (affinity.argmax(0)[partner] == torch.arange(len(a)))
    return torch.column_stack([in_a[mutual], in_b[partner[mutual]]])


def _merged(rows: Tensor, cut: Tensor, links: Tensor) -> Tensor:
    """One row for each set of linked rows: its best, which if it was cut grows to hold the other pieces."""
    order = rows[:, 4].argsort(descending=True, stable=True)
    if not len(links):
        return rows[order]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array(([1] * len(links), tuple(links.T.numpy())), shape=(len(rows), len(rows)))
    objects = torch.from_numpy(connected_components(graph, directed=False)[1]).long()[order]
    rows, cut, index = rows[order], cut[order], torch.arange(len(rows))
    best = torch.full_like(index, len(rows)).scatter_reduce(0, objects, index, "amin")[objects]
    extends = cut[best] & (rows[:, 4] >= MIN_PIECE_CONFIDENCE * rows[best, 4])
    owners, pieces = best[extends, None].expand(-1, 2), rows[extends]
    rows[:, :2].scatter_reduce_(0, owners, pieces[:, :2], "amin")
    rows[:, 2:4].scatter_reduce_(0, owners, pieces[:, 2:4], "amax")
    return rows[best == index]
