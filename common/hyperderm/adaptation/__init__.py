"""A site's own model: the federation's, fitted to one clinic's camera, patients and images."""
