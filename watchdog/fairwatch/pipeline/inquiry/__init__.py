"""Questions about one round or one range, asked by a command or a page. None uses the bus."""
