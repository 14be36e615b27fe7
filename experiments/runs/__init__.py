"""Run folders and exported models. Only this package knows which files they hold."""
