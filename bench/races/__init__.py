"""The races of side_by_side.py. Each peer is imported where it runs."""
