"""`train` for uav-clip. While the towers are frozen, each image and caption goes through them once."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from yolo_uav.data.subsets import spread
from yolo_uav.engine.checkpoint import read_weights_file, weights_of
from yolo_uav.engine.task import Batch
from yolo_uav.errors import ArgumentError
from yolo_uav.language.descriptions import Described
from yolo_uav.language.retrieval.network import Retriever
from yolo_uav.language.retrieval.scoring import Pairs, score
from yolo_uav.language.retrieval.towers import Towers
from yolo_uav.language.scores import Scores
from yolo_uav.language.trainer import LanguageTrainer
from yolo_uav.metrics.retrieval import NAMES
from yolo_uav.records import Sample

FROZEN_UP_TO_IMAGES = 10_000
"""Fewer images cannot teach the towers more than they would make them forget."""
FROZEN_BATCH, FROZEN_LR0, OPEN_BATCH, OPEN_LR0 = 256, 1e-3, 64, 1e-4
TYPICAL_IMAGES = 64


class Examples(Dataset[dict[str, Any]]):
    """An epoch has each pair once. With `towers`, an example brings its pixels."""

    def __init__(self, pairs: Pairs, towers: Towers | None, seed: int) -> None:
        self.pairs, self.towers, self.seed, self._epoch = pairs, towers, seed, -1

    def __len__(self) -> int:
        return len(self.pairs.indices)

    def __getitem__(self, key: tuple[int, int]) -> dict[str, Any]:
        if key[0] != self._epoch:
            order = np.random.default_rng([self.seed, key[0]]).permutation(len(self))
            self._epoch, self._shuffled = key[0], self.pairs.indices.numpy()[order]
        image, text = self._shuffled[key[1]].tolist()
        pixels = {"pixels": self.towers.fitted(self.towers.read(self.pairs.samples[image]))} if self.towers else {}
        return {"image": image, "text": text, **pixels}


class RetrievalTrainer(LanguageTrainer):
    needs, metric_names = "captions", [f"metrics/{name}" for name in NAMES]
    closing_s = 20  # Its checkpoints are large.

    def _settle(self, args: Any) -> None:
        self.towers: Towers = self.start.towers
        self.depth = max(map(len, self.towers.blocks()), default=1)
        if isinstance(args.freeze, list) or not args.pretrained:
            raise ArgumentError(
                "uav-clip starts from CLIP's weights, and its freeze= is a count of blocks, such as 10."
            )
        if len(self.train_items) < 2:
            raise ArgumentError(f"The train split of {args.data} needs two or more images with captions to contrast.")
        if args.freeze is None:
            args.freeze = self.depth if len(self.train_items) < FROZEN_UP_TO_IMAGES else 0
        self.frozen = args.freeze >= self.depth
        args.lr0 = args.lr0 or (FROZEN_LR0 if self.frozen else OPEN_LR0)
        if args.batch < 1:
            args.batch = FROZEN_BATCH if self.frozen else OPEN_BATCH
        if self.frozen:
            args.workers = 0

    def _prepare(self) -> Retriever:
        start, self.pairs = self.start, Pairs.of(self.train_items)
        start.public &= self.frozen
        self.scored: dict[tuple[Sample, ...], tuple[Tensor, Tensor]] = {}
        typical = self.pairs if self.frozen else Pairs.of(spread(self.train_items, TYPICAL_IMAGES))
        self.images, self.texts = typical.vectors(self.towers, self.hardware)
        for adapter, vectors in zip(start.adapters.values(), (self.images, self.texts), strict=True):
            if not adapter.out.weight.any():
                adapter.attend_to(vectors)
        return Retriever(start.config, start.adapters, None if self.frozen else self.towers)

    def _training_set(self) -> Examples:
        return Examples(self.pairs, self.model.towers, self.args.seed)

    def _freeze(self, freeze: Any) -> str:
        """The first blocks of each tower, and unless that is none, all that lies outside the blocks."""
        self.towers.requires_grad_(not freeze)
        for weights in (weights for tower in self.towers.blocks() for block in tower[freeze:] for weights in block):
            weights.requires_grad_()
        return f", with {min(freeze, self.depth)} of the towers' {self.depth} blocks frozen"

    def _gentle_weights(self) -> Collection[str]:
        return dict(self.towers.named_parameters("towers"))

    def _losses(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        image, text = batch["image"], batch["text"]
        if self.frozen:
            images, texts = self.images[image], self.texts[text]
        else:
            images = self.towers.of_images(self.hardware.network_input(batch["pixels"]))
            texts = self.towers.of_texts([self.pairs.texts[index] for index in text])
        loss = self.model.loss(images, texts, (image[:, None] == image) | (text[:, None] == text))
        return loss, {"clip": loss}

    def _score(self, network: Retriever, items: list[Described]) -> Scores:
        pairs = Pairs.of(items)
        key = tuple(pairs.samples)
        if not self.frozen or key not in self.scored:
            towers = self.towers if self.frozen else network.towers
            assert towers
            self.scored[key] = pairs.vectors(towers, self.validator.hardware)
        return score(network, pairs, *self.scored[key])

    def _save(self, network: Any, training: dict[str, Any] | None, *paths: Path) -> None:
        """Public towers join the checkpoints only at the end, since they are a hundred times the rest."""
        if self.frozen and not self.start.public:
            network = Retriever(network.config, network.adapters, self.towers)
        super()._save(network, training, *paths)

    def _close(self) -> None:
        super()._close()
        for path in (self.best, self.last) if self.frozen and self.start.public else ():
            self.model.load_state_dict(weights_of(content := read_weights_file(path)))
            Retriever(self.model.config, self.model.adapters, self.towers).save(content, None, path)
