"""Transcripts for corpora that have none, made by a local speech recogniser."""
