from copy import deepcopy
from itertools import product

import pytest
import torch
from torch import nn

from yolo_uav.engine.muon import Muon, orthogonalised
from yolo_uav.errors import BadFileError
from yolo_uav.nn.backbone import ClipTrunk
from yolo_uav.nn.config import ModelConfig
from yolo_uav.nn.decoder import DeformableAttention, FusionDecoder
from yolo_uav.nn.detr import TextDETR
from yolo_uav.nn.layers import Attention, fold
from yolo_uav.nn.targets import Targets
from yolo_uav.text.clip import load_clip
from yolo_uav.text.vocabulary import Vocabulary


def network_of(path):
    torch.manual_seed(0)
    config = ModelConfig.from_yaml(path)
    vocabulary = Vocabulary.build(["a", "b"], config.text_encoder, {"a": ("c",)}, extend=config.class_extension)
    return TextDETR(config, vocabulary)


def test_shipped_model_has_the_papers_shape():
    config = ModelConfig.from_yaml("uav-ovd.yaml")
    assert (config.queries, config.clip, config.trunk_blocks) == (500, "RN50-quickgelu:openai", (3, 4, 6, 3))
    assert [layer.levels for layer in FusionDecoder(config).layers] == [(2,), (1,), (1,), (0,), (0,), (0,)]
    baseline = FusionDecoder(ModelConfig.from_yaml("uav-rtdetr.yaml"))
    assert [(layer.levels, layer.text_attention) for layer in baseline.layers] == [((0, 1, 2), None)] * 6
    assert ModelConfig.from_yaml("uav-ovd-paper.yaml").loss_weights["dense"] == 0


def test_trunk_gives_open_clips_own_features(tiny_clip):
    trunk, visual, images = (
        ClipTrunk(tiny_clip, [1, 1, 1, 1], 8, [8, 16, 32]),
        load_clip(tiny_clip, None)[0].visual,
        torch.rand(1, 3, 64, 96),
    )
    trunk.load_public_weights()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in (visual.image_mean, visual.image_std))
    x = visual.layer1(visual.stem((images - mean) / std))
    for stage, ours in zip((visual.layer2, visual.layer3, visual.layer4), trunk.eval()(images), strict=True):
        torch.testing.assert_close(ours, x := stage(x))


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_attention_is_equations_8_and_9(precision):
    torch.manual_seed(0)
    ours, reference = Attention(16, 4), nn.MultiheadAttention(16, 4, batch_first=True)
    parts = ours.query, ours.key, ours.value
    reference.in_proj_weight.data = torch.cat([part.weight for part in parts]).detach()
    reference.in_proj_bias.data = torch.cat([part.bias for part in parts]).detach()
    reference.out_proj.load_state_dict(ours.out.state_dict())
    text, image, bias = torch.randn(2, 3, 16), torch.randn(2, 7, 16), torch.randn(3, 7)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        result = ours(text, image, image, bias).float()
    expected = reference(text, image, image, attn_mask=bias)[0]
    torch.testing.assert_close(result, expected, rtol=0, atol=1e-5 if precision == torch.float32 else 0.02)


def test_deformable_attention_is_equation_13():
    attention = DeformableAttention(width=2, heads=1, points=2, levels=1).requires_grad_(False)
    for linear in (attention.value, attention.out):
        linear.weight.copy_(torch.eye(2))
        linear.bias.zero_()
    attention.offsets.bias.copy_(torch.tensor([1.0, 0.0, 0.0, -0.5]))
    attention.weights.bias.copy_(torch.tensor([0.75, 0.25]).log())
    # Each cell of a 20 x 10 map holds its own centre, so interpolation returns the place that was sampled.
    ys, xs = torch.meshgrid(torch.arange(10) + 0.5, torch.arange(20) + 0.5, indexing="ij")
    box = torch.tensor([[[8 / 20, 5 / 10, 4 / 20, 2 / 10]]])
    read = attention(torch.zeros(1, 1, 2), box, attention.values([torch.stack([xs, ys])[None]]))
    assert read.flatten().tolist() == pytest.approx([0.75 * 10 + 0.25 * 8, 0.75 * 5 + 0.25 * 4.5])


@pytest.mark.parametrize(("alignment", "fusion", "class_extension"), list(product([False, True], repeat=3)))
def test_every_ablation_trains_all_its_weights_and_takes_new_words(tiny_yaml, alignment, fusion, class_extension):
    network = network_of(tiny_yaml(alignment=alignment, fusion=fusion, class_extension=class_extension, namer=""))
    boxes = torch.tensor([[[5.0, 5, 30, 40]], [[0, 0, 0, 0]]])
    targets = Targets(boxes, torch.tensor([[1], [-1]]), torch.zeros(2, 1, 4), torch.zeros(2, 1, 2, dtype=torch.bool))
    sum(network(torch.rand(2, 3, 64, 64), targets).values()).backward()
    assert all(weight.grad is not None and weight.grad.isfinite().all() for weight in network.parameters())
    assert bool(network.vocabulary.synonym_embeddings) == class_extension
    assert hasattr(network.scores, "log_scale") == alignment

    prompts = network.vocabulary.resolve(["b", "new"], network.config.text_encoder)
    (found,) = network.eval().detect(torch.rand(1, 3, 64, 96), prompts)
    assert (found.class_scores > 0).sum(0).tolist() == [60, 30]


def test_folding_changes_no_output(tiny_yaml):
    network, images = network_of(tiny_yaml()), torch.rand(2, 3, 64, 64)
    network.train().encode(images)
    folded = deepcopy(network.eval())
    fold(folded)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded.encode(images).cells, network.encode(images).cells, atol=1e-4, rtol=0)


def test_an_image_does_not_affect_another_in_its_batch(tiny_yaml):
    network, images = network_of(tiny_yaml(namer="")).eval(), torch.rand(2, 3, 64, 64)
    prompts = network.vocabulary.resolve(["x", "a", "y"], network.config.text_encoder)
    together, alone = network.detect(images, prompts)[1], network.detect(images[1:], prompts)[0]
    torch.testing.assert_close(together.class_scores.sort(0).values, alone.class_scores.sort(0).values)


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_update_is_near_the_orthogonal_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - u @ vh, ord=2) < 0.35


def test_muon_steps_convolutions_against_their_gradient_in_either_layout():
    gradient, weights = torch.randn(8, 6, 3, 3, generator=torch.Generator().manual_seed(0)), []
    for layout in (torch.contiguous_format, torch.channels_last):
        weights.append(nn.Parameter(torch.zeros_like(gradient, memory_format=layout)))
        weights[-1].grad = gradient.clone(memory_format=layout)
    Muon([{"params": weights, "orthogonal": True}], torch.float32, lr=1.0).step()
    torch.testing.assert_close(*weights)
    assert torch.cosine_similarity(weights[0].flatten(), -gradient.flatten(), dim=0) > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fusoin": False}, "Did you mean 'fusion'"),
        ({"queries": "many"}, "`queries: many` is invalid"),
        ({"text": False}, "needs text"),
        ({"width": 30}, "multiple of four times"),
        ({"extends": "tiny.yaml"}, "extends itself"),
        ({"backbone": [], "head": []}, "must list rows"),
    ],
)
def test_a_wrong_model_yaml_is_explained(tiny_yaml, changes, message):
    with pytest.raises(BadFileError, match=message):
        ModelConfig.from_yaml(tiny_yaml(**changes))
