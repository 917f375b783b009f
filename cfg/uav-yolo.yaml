# uav-yolo: a fast one-stage detector for small objects, with a text-guided head. This is scale n.
# To change a line, write a YAML that holds `extends: uav-yolo-n.yaml` and that line.
family: yolo

# Text, as in uav-ovd.yaml
text: true
alignment: true
class_extension: true
clip: RN50-quickgelu:openai
templates: ["an aerial photo of a {}.", "a satellite image of the {}."]
generic_words: [object, thing, structure, place]
prompt_slots: 48
namer: ViT-B-32-quickgelu:openai
namer_px: 160

# Network
trunk: resnet18 # or resnet34, resnet50
trunk_weights: timm/resnet18.tv_in1k # a Hugging Face repository, or a safetensors file
trunk_stride: 16 # the trunk is cut off here
strides: [8, 16, 32] # the levels that detect; the first may be 4
width: 64
depth: 1 # convolutions in each level's head
tile_px: 1024
iou: 0.5

rare_class_sampling: 0.5
loss_weights: { cls: 1, iou: 2, l1: 5, wasserstein: 1 }

train:
  lr0: 0.001
