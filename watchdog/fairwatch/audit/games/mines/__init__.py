"""Mines: a board of 25 tiles, committed at the start and revealed at the settlement."""
