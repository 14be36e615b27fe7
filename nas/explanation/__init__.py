"""Explains why a model gave one recording its output."""
