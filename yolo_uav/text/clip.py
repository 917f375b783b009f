"""CLIP from open_clip: its public weights, and the frozen text encoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from yolo_uav.errors import ArgumentError, suggest
from yolo_uav.hub import fetch
from yolo_uav.text.names import spoken

WEIGHTS_FILE = "open_clip_model.safetensors"


@lru_cache(maxsize=1)
def load_clip(source: str) -> tuple[Any, Any]:
    """Return the model and tokenizer of `model:weights`, or of a folder that open_clip saved."""
    import open_clip

    if (Path(source) / "open_clip_config.json").is_file():
        name, weights = f"local-dir:{source}", None
    else:
        name, _, tag = source.partition(":")
        repository = open_clip.get_pretrained_cfg(name, tag).get("hf_hub")
        if not repository:
            hint = suggest(source, open_clip.list_pretrained(as_str=True))
            raise ArgumentError(f"clip: '{source}' is neither an open_clip `model:weights` nor its folder.{hint}")
        weights = fetch(repository.rstrip("/"), WEIGHTS_FILE)
    model = open_clip.create_model(name, weights, require_pretrained=True)
    return model.eval().requires_grad_(False), open_clip.get_tokenizer(name)


@dataclass(frozen=True)
class TextEncoder:
    """Turns class names into unit vectors.

    CLIP puts all short captions close together: NWPU's class names have a mean cosine of 0.78. Subtracting the
    embedding of a few generic words leaves what tells the names apart, which a contrastive head learns sooner.
    """

    clip: str
    templates: tuple[str, ...]
    generic_words: tuple[str, ...]

    def __call__(self, phrases: Sequence[str]) -> Tensor:
        """Return (len(phrases), E). A phrase's row does not depend on the other phrases."""
        embeddings = torch.stack([_embed(self, spoken(phrase)) for phrase in phrases])
        if self.generic_words:
            embeddings = embeddings - torch.stack([_embed(self, word) for word in self.generic_words]).mean(0)
        return F.normalize(embeddings, dim=-1)


@lru_cache(maxsize=4096)
@torch.inference_mode(False)
def _embed(encoder: TextEncoder, phrase: str) -> Tensor:
    model, tokenizer = load_clip(encoder.clip)
    tokens = tokenizer([template.replace("{}", phrase) for template in encoder.templates])
    if getattr(model, "attn_mask", None) is None:  # MobileCLIP's text tower is laid out otherwise.
        return F.normalize(model.encode_text(tokens, normalize=True).mean(0), dim=-1)
    # Attention is causal, so the padding after the end token changes nothing and is most of the work.
    length = int(tokens.argmax(-1).max()) + 1
    shortened = {
        "positional_embedding": model.positional_embedding[:length],
        "attn_mask": model.attn_mask[:length, :length],
    }
    captions = torch.func.functional_call(model, shortened, (None, tokens[:, :length]))[1]
    return F.normalize(captions.mean(0), dim=-1)
