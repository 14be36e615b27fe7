"""Measures the markers that ``search_spaces.branches.markers`` lists, in the audio and in the transcript."""
