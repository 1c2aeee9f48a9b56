#!/bin/bash
# Runs tgen-mpi with one rank for each NVIDIA GPU. Its arguments are tgen-mpi's:
#   sbatch --nodes=4 slurm/nvidia.sbatch --dims 1024,4096,4096 --dist normal -o w.h5
#
# Four tasks suit a node of four A100 or H100; give --ntasks-per-node=8 for one of eight.
#SBATCH --job-name=tgen-nvidia
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=2
#SBATCH --time=00:30:00

export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring} # PMIx's default can crash MPI_Init

# Load the modules that tgen-mpi was built with (CUDA, MPI, parallel HDF5) before submitting.
# --device gpu makes a missing GPU an error, where the default would use the CPU.
exec srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" tgen-mpi --device gpu "$@"
