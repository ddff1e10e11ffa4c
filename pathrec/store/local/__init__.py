"""The Neo4j server that pathrec runs itself when none is configured."""
