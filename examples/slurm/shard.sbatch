#!/bin/bash
# Usage: sbatch shard.sbatch CAMPAIGN RECORDING FOLDER [FLAG...]
#SBATCH --job-name=midfuzz
#SBATCH --array=1-3
#SBATCH --cpus-per-task=1
#SBATCH --requeue
#SBATCH --open-mode=append

"${MIDFUZZ:-midfuzz}" run "$1" --recording "$2" --out "$3/{shard}" --shard auto --jobs "$SLURM_CPUS_PER_TASK" "${@:4}"
# Status 1 means findings, which is no failure of the task.
[ $? -le 1 ]
