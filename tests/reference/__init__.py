"""Independent definitions, in numpy and mpmath, of what tgen-mpi must compute."""
