"""Reads plain-text transcripts, in the styles that transcribers, editors and transcription services write."""
