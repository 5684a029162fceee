"""The training rounds: the Flower strategy, and what is decided and kept between rounds."""
