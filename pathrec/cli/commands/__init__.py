"""A function for each command. `main` lists them."""
