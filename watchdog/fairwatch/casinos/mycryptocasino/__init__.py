"""My Crypto Casino: Mines, Crash and Dice."""
