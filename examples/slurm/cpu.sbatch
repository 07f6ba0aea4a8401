#!/bin/bash
# sbatch cpu.sbatch SUBCOMMAND INPUT [OPTION...] -o OUT.h5
# Add your partition and account, and load dekko's modules.
# After a time limit, submit the same command again.
#SBATCH --job-name=dekko
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=512M
#SBATCH --time=02:00:00
#SBATCH --requeue

export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# Most MPI libraries need one of the plugins that `srun --mpi=list` shows.
if scontrol show config | grep -Eq '^MpiDefault += (none|\(null\))'; then
  export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}
fi
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit dekko "$@" --resume
