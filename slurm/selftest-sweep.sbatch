#!/bin/bash
# Runs `tgen-mpi selftest` on 1, 2, 4, ... nodes and then on all, and fails if any run does.
# Give sbatch the resources and the script selftest's arguments:
#   sbatch --nodes=16 --ntasks-per-node=4 --gpus-per-task=1 slurm/selftest-sweep.sbatch --device gpu
#SBATCH --job-name=tgen-selftest
#SBATCH --ntasks-per-node=4
#SBATCH --time=00:15:00

export SLURM_PMIX_FENCE=${SLURM_PMIX_FENCE:-ring} # PMIx's default can crash MPI_Init

program=(tgen-mpi)
if [[ $(tgen-mpi --version) == *'back end: hip'* ]]; then # amd.sbatch says why
    program=(env -u CUDA_VISIBLE_DEVICES -u GPU_DEVICE_ORDINAL tgen-mpi)
fi

counts=()
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do
    counts+=("$nodes")
done
counts+=("$SLURM_JOB_NUM_NODES")

failed=0
results=()
for nodes in "${counts[@]}"; do
    ranks=$((nodes * SLURM_NTASKS_PER_NODE))
    if srun --kill-on-bad-exit=1 --nodes="$nodes" --ntasks="$ranks" \
        "${program[@]}" selftest "$@"; then
        result=passed
    else
        result=FAILED failed=1
    fi
    results+=("$nodes" "$ranks" "$result")
done
printf '%5s  %5s  %s\n' nodes ranks result "${results[@]}"
exit $failed
