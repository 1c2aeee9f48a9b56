#!/bin/bash
# Runs a tgen-mpi job that outlasts the time limit, by requeueing itself until the output is whole.
# Give sbatch the resources and the script tgen-mpi's arguments:
#   sbatch --nodes=4 --ntasks-per-node=4 --gpus-per-task=1 slurm/requeue.sbatch --dims 16Ti -o big.h5
#
# The signal goes to the ranks three minutes before the limit, which leaves them time to sync.
#SBATCH --job-name=tgen-requeue
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append

export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring} # PMIx's default can crash MPI_Init

program=(tgen-mpi)
if [[ $(tgen-mpi --version) == *'back end: hip'* ]]; then # amd.sbatch says why
    program=(env -u CUDA_VISIBLE_DEVICES -u GPU_DEVICE_ORDINAL tgen-mpi)
fi

stopped_and_resumable=75

# --resume starts afresh when there is nothing to resume, so every round is the same command.
srun --kill-on-bad-exit=1 "${program[@]}" --resume "$@"
status=$?
if [[ $status == "$stopped_and_resumable" ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
