"""Working on a graph that is already in Neo4j, in place and without writing there."""
