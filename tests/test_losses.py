"""The paper's equations, against values worked out by hand or by another library."""

import math
from itertools import permutations

import pytest
import torch
import torch.nn.functional as F
from torchvision import ops

from yolo_uav.nn.boxes import iou, refine, to_cxcywh, to_xyxy
from yolo_uav.nn.denoising import make_denoising
from yolo_uav.nn.heads import ContrastiveHead
from yolo_uav.nn.losses import assigned_losses, hungarian, one_to_many, varifocal, wasserstein
from yolo_uav.nn.targets import Targets


def targets_of(boxes, class_ids, classes=2, ignored=(0, 0, 0, 0), ignored_classes=None):
    hidden = torch.tensor([[ignored_classes or [False] * classes]])
    return Targets(torch.tensor([boxes]).float(), torch.tensor([class_ids]), torch.tensor([[ignored]]).float(), hidden)


def random_boxes(count, seed):
    values = torch.rand(count, 4, generator=torch.Generator().manual_seed(seed))
    return to_xyxy(values * torch.tensor([100, 100, 60, 60]) + 1)


def test_contrastive_head_is_equation_1():
    torch.manual_seed(0)
    head, regions, text = ContrastiveHead(8, 20), torch.randn(2, 5, 8), F.normalize(torch.randn(2, 3, 20), dim=-1)
    cosine = F.cosine_similarity((regions @ head.projection.T)[:, :, None], text[:, None], dim=-1)
    torch.testing.assert_close(head(regions, text), cosine / 0.07 - math.log(99))


def test_varifocal_is_equation_2():
    score = 0.8
    losses = varifocal(torch.full((2,), math.log(score / (1 - score))), torch.tensor([0.6, 0.0]))
    positive = -0.6 * (0.6 * math.log(0.8) + 0.4 * math.log(0.2))
    assert losses.tolist() == pytest.approx([positive, -0.75 * 0.8**2 * math.log(0.2)])


def test_wasserstein_is_equation_5_and_has_a_gradient_at_zero():
    assert wasserstein(torch.tensor([3.0, 4, 15, 22]), torch.tensor([0.0, 0, 10, 10])) == 5 + 13
    box = torch.ones(4, requires_grad=True)
    wasserstein(box, box.detach()).backward()
    assert box.grad.isfinite().all()


@pytest.mark.parametrize("seed", range(5))
def test_overlaps_equal_torchvisions(seed):
    a, b = random_boxes(20, seed), random_boxes(15, seed + 100)
    torch.testing.assert_close(iou(a[:, None], b), ops.box_iou(a, b))
    torch.testing.assert_close(iou(a[:, None], b, generalised=True), ops.generalized_box_iou(a, b))
    torch.testing.assert_close(to_cxcywh(a), ops.box_convert(a, "xyxy", "cxcywh"))


def test_refine_moves_a_box_by_its_own_size():
    moved = refine(torch.tensor([10.0, 20, 4, 8]), torch.tensor([0.5, -0.25, math.log(2), 0]))
    assert moved.tolist() == pytest.approx([12, 18, 8, 8])


def test_terms_of_equation_6():
    boxes, assigned = torch.tensor([[[[20.0, 10, 20, 20], [70, 70, 10, 10]]]]), torch.tensor([[[0, -1]]])
    terms = assigned_losses(torch.zeros(1, 1, 2, 2), boxes, assigned, targets_of([[0, 0, 20, 20]], [1]), side_px=100)
    # The overlap is 200 / 600. At a score of 0.5 the positive costs q ln 2, and each of three negatives 3/16 ln 2.
    expected = {"cls": (1 / 3 + 9 / 16) * math.log(2), "iou": 2 / 3, "l1": 0.1, "wasserstein": 0.1}
    assert {name: float(term) for name, term in terms.items()} == pytest.approx(expected)


def test_an_ignored_region_excuses_only_its_classes_and_only_boxes_inside():
    logits = torch.zeros(1, 1, 2, 2, requires_grad=True)
    boxes = torch.tensor([[[[20.0, 20, 10, 10], [70, 70, 10, 10]]]])
    targets = targets_of([[0, 0, 0, 0]], [-1], ignored=(0, 0, 40, 40), ignored_classes=[True, False])
    assigned_losses(logits, boxes, torch.full((1, 1, 2), -1), targets, 100)["cls"].backward()
    assert (logits.grad[0, 0] > 0).tolist() == [[False, True], [True, True]]


@pytest.mark.parametrize("seed", range(5))
def test_matching_is_the_cheapest_of_all_assignments(seed):
    torch.manual_seed(seed)
    true, predicted, logits, classes = random_boxes(3, seed), random_boxes(5, seed + 50), torch.randn(5, 2), [0, 1, 1]
    focal = [ops.sigmoid_focal_loss(logits[:, classes], torch.full((5, 3), label)) for label in (1.0, 0.0)]
    cost = (
        2 * (focal[0] - focal[1])
        + 5 * torch.cdist(to_cxcywh(predicted), to_cxcywh(true), p=1) / 100
        - 2 * ops.generalized_box_iou(predicted, true)
    )
    cheapest = min(permutations(range(5), 3), key=lambda queries: cost[list(queries), [0, 1, 2]].sum())
    assigned = hungarian(logits[None, None], to_cxcywh(predicted)[None, None], targets_of(true.tolist(), classes), 100)
    assert assigned[0, 0, list(cheapest)].tolist() == [0, 1, 2]
    assert (assigned >= 0).sum() == 3


def test_a_prediction_that_is_not_a_number_is_never_the_match():
    boxes = torch.tensor([[[[math.nan] * 4, [90.0, 90, 5, 5]]]])
    assert hungarian(torch.zeros(1, 1, 2, 2), boxes, targets_of([[0, 0, 9, 9]], [0]), 100).tolist() == [[[-1, 0]]]


def test_one_to_many_gives_an_object_ten_cells_inside_it():
    centres = torch.cartesian_prod(*[torch.arange(4.0, 100, 8)] * 2)
    boxes = F.pad(centres, (0, 2), value=40)[None]
    assigned = one_to_many(
        torch.zeros(1, len(centres), 2), boxes, centres, targets_of([[20, 20, 62, 62]], [1]), [8, 16]
    )[0]
    assert (assigned == 0).sum() == 10
    assert ((centres[assigned == 0] > 20) & (centres[assigned == 0] < 62)).all()


def test_denoising_restores_near_copies_and_hides_the_answers():
    torch.manual_seed(0)
    targets = targets_of([[0, 0, 20, 20], [50, 50, 90, 70], [0, 0, 0, 0]], [0, 1, -1])
    noisy = make_denoising(targets, count=400, matching_queries=3)
    assigned, boxes = noisy.assigned[0], to_xyxy(noisy.boxes_cxcywh[0])
    assert assigned[::2].bincount().tolist() == [100, 100]
    assert (assigned[1::2] == -1).all()
    truth = targets.boxes_xyxy[0, assigned[::2]]
    assert iou(boxes[::2], truth).mean() > 2 * iou(boxes[1::2], truth).mean()
    assert noisy.hidden[0, 400:, :400].all()
    assert not noisy.hidden[0, 400:, 400:].any()
    assert (~noisy.hidden[0, 0]).nonzero().flatten().tolist() == [0, 1, 2, 3]


def test_denoising_in_an_empty_image_has_no_positive():
    assert (make_denoising(targets_of([[0, 0, 0, 0]], [-1]), 10, 3).assigned == -1).all()
