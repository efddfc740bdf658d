"""The casinos' mathematics: pure functions on exact integers."""
