# Yu et al. 2022, "Skin Lesion Recognition with Class-Hierarchy Regularized Hyperbolic Embeddings".
# docs/papers.md marks each value as stated, chosen or changed.
backbone: resnet34.tv_in1k
image_size: 320
image_fit: stretch
features: last
dropout: 0
hidden_units: 0
method: hyperbolic_lcd
curvature: 1
dimension: 64
temperature: 0.1
distortion_weight: 1
augmentation: yu
optimizer: adam
backbone_lr: 1e-5
lr: 3e-4
batch_size: 100
rounds: 45
schedule: step
decay_factor: 0.1
decay_rounds: 15
split_shares: [7, 1, 2]

local_epochs: 1
resample_power: 0
adjust_logits: false
site_blind: false
canonical_pose: false
keep_optimizer: false
warm_start: false
directions: 0
frozen_stages: 0
freeze_batch_norm: false
plain_training: true
