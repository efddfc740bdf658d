"""One module for each command: its flags, and the call that does its work."""
