"""Work out which recordings are of the same person, and stop where that cannot be told."""
