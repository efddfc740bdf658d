"""Gamba: a draw from a list of multipliers, with seeds chained from game to game."""
