# Two frozen backbones side by side. docs/benchmarks.md has their cost.
backbone: tf_efficientnetv2_s.in21k+vit_small_patch14_dinov2.lvd142m
most_features: 5000
