"""Finding, loading and running pretrained speech and text encoders."""
