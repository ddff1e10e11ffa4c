"""The only Cypher, the only use of the driver, and the local server."""
