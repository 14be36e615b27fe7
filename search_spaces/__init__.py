"""Says what a model can be, and builds it."""
