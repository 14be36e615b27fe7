"""The one trainer, and the protocols that call it."""
