"""CLIP's frozen image tower."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from yolo_uav.text.clip import load_clip


class ImageEncoder(nn.Module):
    """Takes (N, 3, `image_px`, `image_px`) RGB in [0, 1] to unit vectors in float32."""

    def __init__(self, clip: str, image_px: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.tower, self.dtype = deepcopy(load_clip(clip, image_px)[0].visual).to(dtype), dtype

    def forward(self, images: Tensor) -> Tensor:
        mean, std = (images.new_tensor(self.tower.preprocess_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
        return F.normalize(self.tower(((images - mean) / std).to(self.dtype)).float(), dim=-1)
