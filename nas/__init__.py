"""Chooses models, and owns the commands."""
