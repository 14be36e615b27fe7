"""Where work runs: in this process, in local workers, or in Slurm jobs."""
