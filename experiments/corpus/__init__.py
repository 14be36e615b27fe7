"""Reading a corpus from disk into checked recordings, and dividing its speakers."""
