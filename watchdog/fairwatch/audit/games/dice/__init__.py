"""Dice: one roll in one transaction, by a formula that the configuration gives."""
