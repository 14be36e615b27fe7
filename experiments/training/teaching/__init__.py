"""Teaches cells to give a speech encoder's frames, so that they learn from every window and need no labels."""
