"""Sequential tests for the cheats that the chain accepts, and bounds on those not ruled out."""
