#!/bin/bash
# Runs tgen-mpi on nodes without GPUs. Its arguments are tgen-mpi's:
#   sbatch --nodes=4 slurm/cpu.sbatch --dims 1024,4096,4096 --dist normal -o w.h5
#
# Each rank is one writer. More ranks suit a fast file system, more threads a costly distribution.
#SBATCH --job-name=tgen-cpu
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=00:30:00

export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring} # PMIx's default can crash MPI_Init

# Load the modules that tgen-mpi was built with (MPI, parallel HDF5) before submitting.
exec srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    tgen-mpi --device cpu --threads "$SLURM_CPUS_PER_TASK" "$@"
