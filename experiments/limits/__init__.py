"""Tells whether a recording is speech, and whether it is like those that a model was trained on."""
