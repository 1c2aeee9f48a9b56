#!/bin/bash
# Runs tgen-mpi with one rank for each AMD GPU. Its arguments are tgen-mpi's:
#   sbatch --nodes=4 slurm/amd.sbatch --dims 1024,4096,4096 --dist normal -o w.h5
#
# Eight tasks suit a node of four MI250X, each of which is two GPUs, or of eight MI300X.
#SBATCH --job-name=tgen-amd
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=2
#SBATCH --time=00:30:00

export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring} # PMIx's default can crash MPI_Init

# Load the modules that tgen-mpi was built with (ROCm, MPI, parallel HDF5) before submitting.
# Slurm names a task's GPU in ROCR_VISIBLE_DEVICES, and again in two variables that HIP applies to
# what the first has left. GPU 3 of one GPU is none, so each task drops those two.
# --device gpu makes a missing GPU an error, where the default would use the CPU.
exec srun --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    env -u CUDA_VISIBLE_DEVICES -u GPU_DEVICE_ORDINAL tgen-mpi --device gpu "$@"
