"""The settings of a run, and the presets that give them starting values."""
