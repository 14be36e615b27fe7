"""Finds who speaks when in an interview, by voice or by channel."""
