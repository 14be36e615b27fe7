"""The speech and text branches of a model."""
