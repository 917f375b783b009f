"""An open_clip model with its tokenizer and preprocessing, and the plain data that rebuilds it with no network."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from ultralytics.utils import TQDM

from yolo_uav.data.imagery import read_image
from yolo_uav.engine.hardware import Hardware
from yolo_uav.errors import hushed
from yolo_uav.records import Sample
from yolo_uav.text.clip import CONFIG_FILE, LOCAL, build_clip, encode_tokens, open_clip_name, read_clip

AT_ONCE = 32
_BLOCK = re.compile(r"^(visual\.)?.*?\b(?:(?:resblocks|blocks|stages|layer|layers)\.|layer)\d+\b")


class Towers(nn.Module):
    def __init__(self, clip: Any, tokenizer: Any, architecture: Mapping[str, Any]) -> None:
        super().__init__()
        self.clip, self.tokenizer, pixels = clip, tokenizer, clip.visual.preprocess_cfg
        self.facts = json.loads(json.dumps({"model_cfg": architecture, "preprocess_cfg": pixels}))
        self.size_wh = np.broadcast_to(pixels["size"], 2)[::-1].tolist()
        self.mean, self.std = (torch.tensor(pixels[key]).view(3, 1, 1) for key in ("mean", "std"))

    @classmethod
    def public(cls, source: str) -> Self:
        import open_clip

        return cls(*read_clip(source, None), open_clip.get_model_config(open_clip_name(source)))

    @classmethod
    def blank(cls, facts: Mapping[str, Any]) -> Self:
        """With random weights. open_clip takes an architecture of one's own only as a folder."""
        # It would tell users that the model is random, just before its weights are loaded.
        with TemporaryDirectory() as folder, hushed(logging.getLogger("open_clip"), logging.ERROR):
            (Path(folder) / CONFIG_FILE).write_text(json.dumps(facts))
            return cls(*build_clip(LOCAL + folder, None, load_weights=False), facts["model_cfg"])

    def train(self, mode: bool = True) -> Self:
        """Batches are too small and too alike for new batch norm statistics."""
        return super().train(False)

    def blocks(self) -> list[list[list[nn.Parameter]]]:
        """The parameters of each block, of each tower."""
        towers: dict[str | None, dict[str, list[nn.Parameter]]] = {}
        for name, weights in self.clip.named_parameters():
            if found := _BLOCK.match(name):
                towers.setdefault(found[1], {}).setdefault(found[0], []).append(weights)
        return [list(tower.values()) for tower in towers.values()]

    def fitted(self, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """All of the image is squeezed in. CLIP's own centre crop would lose what captions say of the sides."""
        shrinks = image.shape[1] > self.size_wh[0]
        return np.asarray(cv2.resize(image, self.size_wh, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC))

    def of_images(self, rgb: Tensor) -> Tensor:
        """Unit vectors for (B, 3, height, width) in [0, 1]."""
        return self.clip.encode_image(
            (rgb - self.mean.to(rgb.device)) / self.std.to(rgb.device), normalize=True
        ).float()

    def of_texts(self, texts: Sequence[str]) -> Tensor:
        return encode_tokens(self.clip, self.tokenizer(list(texts)).to(next(self.parameters()).device)).float()

    def embed_images(self, images: Iterable[NDArray[np.uint8]], hardware: Hardware) -> Iterable[Tensor]:
        """A batch of vectors at a time, for BGR images of any size."""
        fitted = map(self.fitted, images)
        while batch := list(islice(fitted, AT_ONCE)):
            yield _inferred(self.of_images, hardware.network_input(torch.from_numpy(np.stack(batch))), hardware)

    def read(self, sample: Sample) -> NDArray[np.uint8]:
        return read_image(sample.path, max(self.size_wh) / min(sample.size_wh))

    def embed_samples(self, samples: Sequence[Sample], hardware: Hardware) -> Tensor:
        return torch.cat(list(self.embed_images(map(self.read, TQDM(samples, desc="Embedding images")), hardware)))

    def embed_texts(self, texts: Sequence[str], hardware: Hardware) -> Tensor:
        """Texts of a like length share a batch, which is then cut short."""
        order = torch.tensor(list(map(len, texts))).argsort(stable=True)
        batches = TQDM(order.split(AT_ONCE), desc="Embedding texts", disable=None if len(texts) > AT_ONCE else True)
        vectors = [_inferred(self.of_texts, [texts[place] for place in batch], hardware) for batch in batches]
        return torch.cat(vectors)[order.argsort()]


@torch.no_grad()
def _inferred(tower: Callable[[Any], Tensor], batch: Any, hardware: Hardware) -> Tensor:
    with hardware.autocast():
        return tower(batch).cpu()
