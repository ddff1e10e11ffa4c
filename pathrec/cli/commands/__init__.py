"""One module for each family of commands. Each has an `app`, and imports the API only when run."""
