"""The routes of the JSON API, each module with the shapes of its answers."""
