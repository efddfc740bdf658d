"""Work out the Mines layouts from raw events, which verify each other. Pure. Private."""
