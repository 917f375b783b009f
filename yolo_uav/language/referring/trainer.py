"""`train` for uav-refer. Its parts learn from the labels side by side, and none waits for another."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from ultralytics.utils import LOGGER

from yolo_uav.data.augment import Augmentation
from yolo_uav.data.crops import CropKey, Crops
from yolo_uav.data.scaling import Scaling
from yolo_uav.data.subsets import as_single_class
from yolo_uav.engine.plots import save_label_statistics
from yolo_uav.engine.task import Batch, as_saved
from yolo_uav.errors import ArgumentError
from yolo_uav.language.descriptions import Described
from yolo_uav.language.referring.answers import Answerer
from yolo_uav.language.referring.examples import Examples, collate_examples
from yolo_uav.language.referring.grammar import Grammar
from yolo_uav.language.referring.meaning import meant
from yolo_uav.language.referring.network import Referrer
from yolo_uav.language.referring.scoring import score
from yolo_uav.language.scores import Scores
from yolo_uav.language.sentences import words_of
from yolo_uav.language.trainer import LanguageTrainer
from yolo_uav.metrics.referring import NAMES
from yolo_uav.nn.targets import Targets

CPU_BATCH = 3
MOST_OWN_WORDS = 10_000
SUREST = 1 - 1e-4


class ReferringTrainer(LanguageTrainer):
    needs, metric_names = "expressions", [f"metrics/{name}" for name in NAMES]
    _collate = staticmethod(collate_examples)

    def _settle(self, args: Any) -> None:
        self.chooses_batch = args.batch < 1
        self.train_items = [item for item in self.train_items if len(item.sample.class_ids)]
        self.samples = [item.sample for item in self.train_items]
        if not self.samples:
            raise ArgumentError(f"The train split of {args.data} has no objects to learn. Label their boxes or masks.")
        if not any(sample.masks for sample in self.samples):
            LOGGER.warning(f"{args.data} has no masks, so the model will learn to fill boxes.")

    def _prepare(self) -> Referrer:
        args, start, spec = self.args, self.start, self.datasets.spec
        if self.chooses_batch and self.hardware.is_cpu:
            args.batch = CPU_BATCH * self.team.size
        self._settle_flips(spec.nadir)
        self.grammar = Grammar(spec.names, spec.synonyms, spec.parents)
        same_nouns = start.classes == list(spec.names) and list(start.nouns) == list(self.grammar.nouns)
        self._check_resumed_classes(same_nouns)
        if self.resumed:
            return start
        own = Counter(word for item in self.train_items for e in item.expressions for word in words_of(e.text))
        lexicon = sorted({*self.grammar.words(), *dict(own.most_common(MOST_OWN_WORDS))})
        inherits = args.pretrained and bool(start.classes)
        if inherits and same_nouns:
            lexicon = [*start.lexicon, *sorted(set(lexicon) - set(start.lexicon))]
        vectors = start.config.encode(lexicon)
        scaling = Scaling(long_side_px=args.imgsz) if args.imgsz else Scaling.for_objects(self.samples)
        network = Referrer(start.config, scaling, spec.names, self.grammar.nouns, lexicon, vectors.shape[1])
        if inherits:
            _inherit(network, start, () if same_nouns else ("parser.", "examiner.name."))
        elif args.pretrained:
            network.finder.trunk.load_public_weights()
            network.examiner.trunk.load_public_weights()
        network.parser.vectors.copy_(vectors)
        return network

    def _training_set(self) -> Examples:
        args, scaling = self.args, self.model.scaling
        change, crop_px, cache_bytes = Augmentation.for_args(args), scaling.crop_px(self.samples), self.cache_bytes
        crops = Crops(as_single_class(self.samples), scaling, crop_px, change, {}, args.seed, cache_bytes=cache_bytes)
        LOGGER.info(f"Scale: {scaling}, in crops of {crop_px} px, each with {self.model.config.closeups} close-ups")
        return Examples(self.train_items, crops, self.grammar, self.model.config)

    def _key(self, epoch: int, number: int, place: int, mosaic: bool) -> CropKey:
        return CropKey(epoch, number, mosaic)

    def _default_freeze(self, planned_steps: int) -> int:
        return int(self.model.finder.frozen_stages(planned_steps)) if self.args.pretrained else 0

    def _freeze(self, freeze: int | list[int]) -> str:
        stages, frozen = self.model.examiner.trunk.stages, self.model.examiner.trunk.stages_in(freeze)
        for part in (self.model.finder, self.model.examiner):
            part.trunk.freeze(frozen, pretrained=bool(self.args.pretrained))
        return f", with {len(frozen)} of each trunk's {len(stages)} stages frozen"

    def _table_weights(self) -> Collection[str]:
        names = dict(self.model.named_parameters())
        return [n for n in names if n.startswith(("examiner.name.", "parser.")) and not n.startswith("parser.reader.")]

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        crops, closeups = (
            {key: value.to(self.device, non_blocking=True) for key, value in batch[part].items()}
            for part in ("crops", "closeups")
        )
        boxes = self.model.finder(self.hardware.network_input(crops.pop("images")), Targets(**crops))
        examined = self.model.examiner.losses(self.hardware.network_input(closeups.pop("images")), **closeups)
        with torch.autocast(self.device.type, enabled=False):
            terms = {"box": sum(boxes.values()), **examined, "text": self._text_loss(batch).to(self.device)}
        return torch.stack(list(terms.values())).sum(), terms

    def _text_loss(self, batch: Batch) -> Tensor:
        """Practice sentences teach each slot. The dataset's own teach through the objects that they pick."""
        groups = [batch["texts"], *([expression.text for expression in frame[2]] for frame in batch["frames"])]
        parsed = self.model.parse([text for group in groups for text in group])
        by_slot = (logits.split(list(map(len, groups))) for logits in parsed.values())
        practice, *own = (dict(zip(parsed, group, strict=True)) for group in zip(*by_slot, strict=True))
        wrong = [F.cross_entropy(practice[s], batch["meanings"][s], ignore_index=-1, reduction="none") for s in parsed]
        picks = []
        for logits, (layout, classes, expressions) in zip(own, batch["frames"], strict=True):
            chances = meant({slot: x.softmax(1) for slot, x in logits.items()}, layout, classes, self.model.members)[0]
            truth = torch.from_numpy(np.array([np.isin(range(len(classes)), e.objects) for e in expressions]))
            chances = chances * (2 * SUREST - 1) + 1 - SUREST
            misses = F.binary_cross_entropy(chances, truth.float(), reduction="none").sum(1)
            picks.append(misses / truth.sum(1).clamp(min=1))
        return torch.stack(wrong).sum(0).mean() + 0.2 * torch.cat(picks).mean()

    def _score(self, network: Referrer, items: list[Described]) -> Scores:
        return score(Answerer(as_saved(network), self.validator.args, self.validator.hardware), items, self.validator)

    def _plot_data(self) -> None:
        save_label_statistics(self.save_dir, self.samples)


def _inherit(network: Referrer, donor: Referrer, fresh: tuple[str, ...]) -> None:
    """Copy all weights but the `fresh`. The parser's tables may have gained rows at their ends."""
    own = network.state_dict()
    for key, weights in donor.state_dict().items():
        if not key.startswith(fresh):
            own[key][tuple(map(slice, weights.shape))] = weights
