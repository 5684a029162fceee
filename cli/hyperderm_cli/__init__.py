"""The `hyperderm` command: argument parsing and printing."""
