"""Guards that keep one person or one recording from lying on both sides of a split."""
