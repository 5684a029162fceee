# Hu 2024, "Federated learning algorithm-based skin cancer detection".
# docs/papers.md marks each value as stated, chosen or changed.
backbone: densenet201.tv_in1k
image_size: 75x100
image_fit: stretch
features: flatten
dropout: 0.5
hidden_units: 512
method: linear
augmentation: hu
images_per_class: 2500
partition: equal
clients: 4
optimizer: adam
backbone_lr: 1e-4
lr: 1e-4
batch_size: 32
rounds: 20
schedule: plateau
decay_factor: 0.5
decay_rounds: 3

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
