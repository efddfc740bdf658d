"""The subscriber role: from the node to the bus."""
