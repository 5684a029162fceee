# Trains the later stages of a small backbone, where the default trains none.
backbone: mobilenetv3_large_100.ra_in1k
image_size: 160
canonical_pose: false
features: blocks
directions: 0
hidden_units: 0
lr: 3e-4
backbone_lr: 4e-4
keep_optimizer: false
local_epochs: 0.5
rounds: 10
