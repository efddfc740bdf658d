"""How the service turns settings into its bus, its HTTP servers and its alerts."""
