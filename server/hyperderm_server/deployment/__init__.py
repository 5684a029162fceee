"""The coordinator's side of a real federation: kits, the SuperLink and control of runs."""
