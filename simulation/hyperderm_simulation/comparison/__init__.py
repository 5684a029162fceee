"""Centralized, federated and each site alone, on one split."""
