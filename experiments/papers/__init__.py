"""The three papers' tables: how to run each row, and the figures that were published."""
