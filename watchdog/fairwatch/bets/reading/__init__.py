"""From files, as people save them, to bets. Private."""
