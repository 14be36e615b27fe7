"""Modules that combine tensors: fusion operators, pooling over time, weights for layers, and mutual information."""
