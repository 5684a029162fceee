"""What the server and the sites of a real federation share: kits, keys and their handshake."""
