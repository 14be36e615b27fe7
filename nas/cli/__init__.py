"""The command line: options and printing, and nothing else."""
