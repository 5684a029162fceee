# A smaller backbone on smaller pictures. docs/benchmarks.md has its cost and its scores.
backbone: tf_efficientnet_b0.ns_jft_in1k
image_size: 176
