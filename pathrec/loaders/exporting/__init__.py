"""Writing a graph out: as a backup, and for other tools."""
