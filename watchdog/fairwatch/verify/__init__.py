"""Evidence, and finding and explaining one round, from a file, a node or the store."""
