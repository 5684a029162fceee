"""A site's side of a real federation: its kit, its SuperNode, and its record of what it sent."""
