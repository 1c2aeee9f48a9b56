"""What the end-to-end tests share: starting the program, a small disk, a private Slurm."""
