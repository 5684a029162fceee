"""Who belongs to a federation: the server's kit, its certificates, and the sites' keys."""
