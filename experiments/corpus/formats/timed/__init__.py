"""Reads the transcripts that annotation tools, subtitle editors, speech recognisers and Word save."""
