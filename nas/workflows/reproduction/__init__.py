"""Reproducing the papers: each table is a list of overrides on a preset."""
