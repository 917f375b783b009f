"""UAV-OVD's zero-shot table (section 4.2): AP and recall at IoU 0.5 on base and novel classes."""

from yolo_uav.metrics.detection import CocoScores, mean


def harmonic_mean(a: float, b: float) -> float:
    """Equation 17."""
    return 2 * a * b / (a + b) if a + b else 0.0


def zero_shot_scores(gzsd: CocoScores, base: list[int], novel: list[int], zsd: CocoScores) -> dict[str, float]:
    """`gzsd` is from prompting with all classes; `zsd` from the `novel` ones alone, on the images that hold one."""
    table: dict[str, float] = {}
    for measure, values, alone in (("AP50", gzsd.ap[0], zsd.ap[0]), ("recall", gzsd.recall50, zsd.recall50)):
        base_value, novel_value = mean(values[base]), mean(values[novel])
        table |= {
            f"GZSD base {measure}": base_value,
            f"GZSD novel {measure}": novel_value,
            f"GZSD harmonic mean {measure}": harmonic_mean(base_value, novel_value),
            f"ZSD {measure}": mean(alone[novel]),
        }
    return table


def zero_shot_table(scores: dict[str, float]) -> str:
    rows = ("GZSD base", "GZSD novel", "GZSD harmonic mean", "ZSD")
    lines = [f"{row:>22}{scores[f'{row} AP50']:11.3f}{scores[f'{row} recall']:11.3f}" for row in rows]
    return "\n".join([f"{'Zero-shot':>22}{'AP50':>11}{'Recall':>11}", *lines])
