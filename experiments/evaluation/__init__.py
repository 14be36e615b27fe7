"""Metrics, intervals, tests and tables."""
