"""Using a trained model: loading it, predicting and exporting."""
