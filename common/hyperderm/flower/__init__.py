"""Flower's private names that more than one side needs. docs/flower.md says how to upgrade them."""
