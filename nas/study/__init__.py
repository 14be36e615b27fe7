"""The outer search: its plan, the sampling of trials, their objective, and where Optuna keeps them."""
