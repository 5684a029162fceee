"""The tree of diagnoses, which numbers the classes and says how bad each mistake is."""

from hyperderm.taxonomy.reader import read_taxonomy
from hyperderm.taxonomy.tree import Node, Taxonomy, dermoscopy

__all__ = ["Node", "Taxonomy", "dermoscopy", "read_taxonomy"]
