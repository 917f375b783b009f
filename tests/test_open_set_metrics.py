import numpy as np
import pytest
from made_samples import sample_of
from scipy.stats import mannwhitneyu

from yolo_uav.metrics.open_set import auroc, fpr95, open_set_scores, with_unknown
from yolo_uav.metrics.protocols import voc2007_scores


def box(place):
    return [20 * place, 0, 20 * place + 10, 10]


def rows_of(*items):
    """From (place, confidence, class, unknown score)."""
    return np.array([[*box(place), *rest] for place, *rest in items], np.float32)


def test_a_worked_example():
    # Five objects of a, and one each of b and c, which are held out. Class 3 is unknown.
    (sample,) = with_unknown([sample_of([box(n) for n in range(7)], [0] * 5 + [1, 2])], held_out=[1, 2])
    rows = rows_of(
        *((0, 0.9, 0, 0.1), (1, 0.8, 0, 0.1), (5, 0.7, 0, 0.3), (2, 0.6, 0, 0.2), (6, 0.55, 3, 0.9)),
        *((3, 0.5, 0, 0.4), (9, 0.4, 0, 0.2), (4, 0.3, 3, 0.6), (5, 0.01, 0, 0.3)),
    )
    figures = open_set_scores([sample], [rows]).figures
    assert figures == pytest.approx(
        {
            "known AP50": (41 + 40 * 0.8) / 101,  # Precision is 1 up to recall 0.4, and 4/5 up to 0.8.
            "unknown AP50": 51 / 101,
            "unknown recall": 0.5,
            "A-OSE": 1,  # The second box on that object is too faint to count.
            "wilderness impact": 100 * 1 / 5,
            "AUROC": (3 + 5) / 10,  # Known 0.1, 0.1, 0.2, 0.4 and 0.6 against unknown 0.3 and 0.9.
            "FPR95": 0.5,
        }
    )


def test_nothing_found_scores_zero_and_ranks_nothing():
    (sample,) = with_unknown([sample_of([box(0), box(1)], [0, 1])], held_out=[1])
    figures = open_set_scores([sample], [np.zeros((0, 7), np.float32)]).figures
    assert figures["unknown AP50"] == figures["A-OSE"] == 0 and np.isnan(figures["AUROC"])


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    known, unknown = np.random.default_rng(0).normal([[0], [1]], 1, (2, 300)).round(1)
    assert auroc(known, unknown) == pytest.approx(mannwhitneyu(unknown, known).statistic / 300**2)
    assert fpr95(np.arange(1, 101), np.array([10, 95, 96, 200])) == 0.5


def test_voc2007_takes_eleven_points():
    sample = sample_of([box(0), box(1), box(2), box(3)], [0] * 4)
    rows = rows_of((0, 0.9, 0), (8, 0.8, 0), (1, 0.7, 0), (2, 0.6, 0))
    rows[3, 3] = 6  # An IoU of 0.6.
    expected = {"VOC2007 AP50": (3 + 5 * 0.75) / 11, "VOC2007 AP70": (3 + 3 * 2 / 3) / 11}
    assert voc2007_scores([sample], [rows]) == pytest.approx(expected)
