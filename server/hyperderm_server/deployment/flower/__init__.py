"""The server's adapter to Flower's private names. docs/flower.md says how to upgrade them."""
