"""Runs a command's work in its own process, in local worker processes, or in Slurm jobs."""
