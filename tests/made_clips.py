"""Tiny CLIPs, saved as open_clip saves them."""

import json

import numpy as np
import open_clip
import torch
import torch.nn.functional as F
from drawn_scenes import SIZES_PX, draw_scene
from safetensors.torch import save_file

from yolo_uav.inference.crop_embeddings import embed_boxes
from yolo_uav.inference.naming import LOGIT_SCALE
from yolo_uav.text.rivals import RIVALS
from yolo_uav.text.synonyms import shipped_synonyms

TEXT = {"context_length": 16, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1}
TEMPLATES = ("an aerial photo of a {}.", "a satellite image of the {}.")
ABSENT, OTHER_WORD_FOR_SHIP = "windmill", "freighter"


def _saved(model, config, folder):
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return str(folder)


def resnet_clip(folder, blocks, width):
    """With random weights."""
    vision = {"image_size": 64, "layers": blocks, "width": width, "head_width": 8}
    config = {"embed_dim": 48, "vision_cfg": vision, "text_cfg": TEXT | {"context_length": 77}}
    torch.manual_seed(0)
    model = open_clip.CLIP(**config)
    for name, tensor in model.visual.state_dict().items():
        if tensor.ndim == 1 and name.endswith(("weight", "running_var")):
            tensor.uniform_(0.5, 1.5)
        elif name.endswith("running_mean"):
            tensor.normal_(0, 0.1)
    return _saved(model, config, folder)


def clip_of_drawn_objects(folder):
    """A vision transformer that knows the four drawn objects by all their words, and calls the ground grass."""
    vision = {"image_size": 32, "patch_size": 8, "layers": 1, "width": 32, "head_width": 16}
    config = {"embed_dim": 32, "vision_cfg": vision, "text_cfg": TEXT}
    torch.manual_seed(0)
    model, rng, names = open_clip.CLIP(**config), np.random.default_rng(0), [*SIZES_PX, "grass"]
    meanings = dict.fromkeys([*RIVALS, ABSENT], len(names)) | {OTHER_WORD_FOR_SHIP: names.index("ship")}
    meanings |= {word: place for place, name in enumerate(names) for word in (name, *shipped_synonyms(name))}
    axes = torch.eye(32)

    tokens = open_clip.tokenize([t.format(word) for word in meanings for t in TEMPLATES], TEXT["context_length"])
    wanted = axes[list(meanings.values())].repeat_interleave(len(TEMPLATES), dim=0)
    _fit(model, 60, 0.02, lambda: F.mse_loss(model.encode_text(tokens, normalize=True), wanted))

    def embed(crops):
        rgb = torch.from_numpy(crops).flip(-1) / 255 - torch.tensor(open_clip.OPENAI_DATASET_MEAN)
        return model.encode_image((rgb / torch.tensor(open_clip.OPENAI_DATASET_STD)).permute(0, 3, 1, 2), True)

    scenes = [draw_scene((320, 320), rng) for _ in range(20)]

    def image_loss():
        image, objects = scenes[rng.integers(len(scenes))]
        corners = rng.uniform(0, 280, (6, 2))
        boxes = np.array([*(box for _, box in objects), *np.hstack([corners, corners + rng.uniform(12, 40, (6, 2))])])
        crops = embed_boxes(image, torch.tensor(boxes + rng.normal(0, 1.5, boxes.shape)).float(), embed, 32)
        truth = torch.tensor([names.index(name) for name, _ in objects] + [names.index("grass")] * 6)
        return F.cross_entropy(crops @ axes[: len(names) + 1].T * LOGIT_SCALE / 3, truth)

    _fit(model.visual, 250, 0.003, image_loss)
    return _saved(model, config, folder)


def _fit(module, steps, rate, loss):
    optimiser = torch.optim.Adam(module.parameters(), rate, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
