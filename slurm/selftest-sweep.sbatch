#!/bin/bash
# Runs `tgen-mpi selftest` on 1, 2, 4, ... nodes and then on all, and fails if any run does.
# Give sbatch the resources and the script selftest's arguments:
#   sbatch --nodes=16 --ntasks-per-node=4 --gpus-per-task=1 slurm/selftest-sweep.sbatch --device gpu
#SBATCH --job-name=tgen-selftest
#SBATCH --ntasks-per-node=4
#SBATCH --time=00:15:00

counts=()
for ((nodes = 1; nodes < SLURM_JOB_NUM_NODES; nodes *= 2)); do
    counts+=("$nodes")
done
counts+=("$SLURM_JOB_NUM_NODES")

failed=0
results=()
for nodes in "${counts[@]}"; do
    ranks=$((nodes * SLURM_NTASKS_PER_NODE))
    if srun --nodes="$nodes" --ntasks="$ranks" tgen-mpi selftest "$@"; then
        result=passed
    else
        result=FAILED failed=1
    fi
    results+=("$nodes" "$ranks" "$result")
done
printf '%5s  %5s  %s\n' nodes ranks result "${results[@]}"
exit $failed
