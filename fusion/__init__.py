"""Fusion operators, pooling, layer mixing and MINE: tensors in, tensors out."""
