"""Runs at the server: handing one over, following it, and taking it to its end."""
