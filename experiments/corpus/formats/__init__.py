"""Readers for the files that a corpus holds: audio, transcripts and tables."""
