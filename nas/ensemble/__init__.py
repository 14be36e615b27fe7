"""The `auto` space: a pool of candidates that are scored out of fold, and how they are combined."""
