"""A report as one self-contained page, and the dashboard's way to offer it."""
