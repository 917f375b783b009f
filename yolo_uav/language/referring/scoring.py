"""`val` for uav-refer."""

from collections import defaultdict
from collections.abc import Sequence

from hotcoco import mask as coco_masks
from ultralytics.utils import TQDM

from yolo_uav.data.imagery import read_image
from yolo_uav.data.masks import RunLengths, mask_of, united
from yolo_uav.engine.callbacks import announcing
from yolo_uav.language.descriptions import Described
from yolo_uav.language.referring.answers import Answerer
from yolo_uav.language.scores import Scores
from yolo_uav.language.validator import LanguageValidator
from yolo_uav.metrics.referring import Overlap, referring_figures


def score(answerer: Answerer, items: Sequence[Described], validator: LanguageValidator) -> Scores:
    by_kind = defaultdict(list)
    for sample, _, expressions in TQDM(items, desc="Scoring"):
        with announcing(validator, "on_val_batch"):
            objects = answerer.objects(read_image(sample.path))
            answers = answerer.answers(objects, answerer.read([expression.text for expression in expressions]))
        for (kind, _, wanted, mask), answer in zip(expressions, answers, strict=True):
            truth = [mask] if mask else [mask_of(sample, wanted)] if wanted else []
            found = [patch.run_lengths(sample.size_wh) for patch in answer.patches]
            own, other, union = (_area(masks, sample.size_wh) for masks in (truth, found, truth + found))
            by_kind[kind].append(Overlap(own + other - union, union))
    overlaps = [overlap for own in by_kind.values() for overlap in own]
    kinds = {kind: (len(own), referring_figures(own)) for kind, own in by_kind.items() if kind}
    return Scores(len(items), len(overlaps), referring_figures(overlaps), kinds)


def _area(masks: list[RunLengths], size_wh: tuple[int, int]) -> int:
    return int(coco_masks.area(united(masks, size_wh[::-1]))) if masks else 0
