# A stronger backbone, trained whole. docs/benchmarks.md has its cost and its scores.
backbone: vit_small_patch14_dinov2.lvd142m
image_size: 154
most_features: 6200
frozen_stages: 0
backbone_lr: 2e-5
rounds: 4
