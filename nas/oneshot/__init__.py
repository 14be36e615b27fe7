"""One-shot search, in which a single supernet holds every candidate and learns which to keep."""
