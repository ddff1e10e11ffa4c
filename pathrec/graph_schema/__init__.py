"""Node types, relations, meta paths, ids and the in-memory graph."""
