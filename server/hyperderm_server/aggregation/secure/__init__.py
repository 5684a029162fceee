"""The server's side of masking. It relays keys and sealed shares, and has no secret."""
