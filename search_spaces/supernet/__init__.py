"""The choices that a supernet leaves open, relaxed into weights that it can learn."""
