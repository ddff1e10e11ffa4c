"""Training and what follows it: run folders, evaluation and recommendation."""
