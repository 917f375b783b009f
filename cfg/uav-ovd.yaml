# UAV-OVD: an open-vocabulary RT-DETR on CLIP's ResNet-50. docs/papers.md maps the paper to the code.
# To change a line, write a YAML that holds `extends: uav-ovd.yaml` and that line.
family: detr

# The three parts of the paper's ablation
alignment: true # contrastive head (eq. 1); false scores with a plain linear classifier
fusion: true # multi-level text-guided fusion decoder (eq. 7 to 13); false is RT-DETR's decoder
class_extension: true # train on synonyms too (eq. 14)

# Text
text: true # false makes a closed-set model that takes no new words
clip: RN50-quickgelu:openai # an open_clip model and its weights, or a folder that open_clip saved
templates: ["an aerial photo of a {}.", "a satellite image of the {}."]
generic_words: [object, thing, structure, place] # what they share with every name is taken out of its embedding
prompt_slots: 48 # classes that one training image sees: its own, then sampled negatives

# New words. With a namer, a proposer finds objects of any kind and that CLIP names their crops.
namer: ViT-B-32-quickgelu:openai # given as `clip` is; "" leaves new words to the decoder, as in the paper
namer_px: 160 # the side of those crops; CLIP's own 224 takes twice as long

# Network
trunk_blocks: [3, 4, 6, 3]
trunk_width: 64
width: 256
heads: 8
feedforward: 1024
encoder_expansion: 0.5 # hidden width of the encoder's fusion blocks, as a share of `width`
encoder_depth: 3
decoder_schedule: [1, 2, 3] # decoder layers at strides 32, 16 and 8
points: 8 # sampling points for each head and level
queries: 500
new_word_queries: 200 # without a namer, for each prompt that the checkpoint was not trained on
denoising_queries: 200
tile_px: 800 # the working size that `queries` is meant for; larger images are tiled
iou: 0.7 # the default of the `iou` argument

rare_class_sampling: 0 # from 0 to 1: how much more often images with a rare class are visited

# Weights of the loss terms (eq. 6), and of the one-to-many loss that speeds up short runs
loss_weights: { cls: 1, iou: 2, l1: 5, wasserstein: 1, dense: 1 }

# Defaults for `train`; any of its arguments may stand here
train:
  lr0: 0.0005
