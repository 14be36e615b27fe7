"""What models read: the feature cache, log-Mel images, the outputs of encoders, and batches."""
