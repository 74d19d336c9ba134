#!/usr/bin/env bash
#SBATCH --job-name=train
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#
# Guards every rank, says how the job ended, and adds it to the tables. Each process writes a file of its
# own and takes no lock, so the directory can be on NFS. See docs/clusters.md.
set -u

export TORCHGUARD_LOG_DIR=$PWD/torchguard-logs/$SLURM_JOB_ID
export TORCHGUARD_DETAIL=brief

srun torchguard run -- python3 train.py
status=$?

torchguard explain "$TORCHGUARD_LOG_DIR"
torchguard check "$TORCHGUARD_LOG_DIR"
torchguard export --to tables "$TORCHGUARD_LOG_DIR"
exit $status
