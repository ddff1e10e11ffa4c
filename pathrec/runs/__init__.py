"""Using a trained model: a run, its folder, and its answers."""
