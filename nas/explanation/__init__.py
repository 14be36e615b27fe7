"""Why a model gave one recording its output."""
