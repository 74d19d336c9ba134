#!/usr/bin/env bash
#SBATCH --job-name=train
#SBATCH --nodes=8
#SBATCH --ntasks-per-node=8
#
# Guards every rank, then names any rank that loaded other files than the rest. Each process writes a
# file of its own and takes no lock, so the directory can be on NFS.
set -u

export TORCHGUARD_LOG_DIR=$PWD/torchguard-logs/$SLURM_JOB_ID

srun torchguard run -- python3 train.py
status=$?

torchguard diff "$TORCHGUARD_LOG_DIR"
torchguard check "$TORCHGUARD_LOG_DIR"
exit $status
