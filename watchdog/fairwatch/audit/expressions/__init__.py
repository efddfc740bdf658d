"""Formulas as data: parsed into a JSON tree, which `expression.js` walks as this package does."""
