"""From manifests, files and frames to a checked graph."""
