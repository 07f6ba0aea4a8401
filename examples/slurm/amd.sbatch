#!/bin/bash
# sbatch amd.sbatch SUBCOMMAND INPUT [OPTION...] -o OUT.h5
# Not run on a real scheduler, nor on an AMD GPU. Add your partition and account, and
# load the modules of a dekko that was built with the hip preset and -DDEKKO_MPI=ON.
# After a time limit, submit the same command again.
#SBATCH --job-name=dekko
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=7
#SBATCH --mem-per-gpu=16G
#SBATCH --time=00:30:00
#SBATCH --requeue

# An MI250X counts as two GPUs. Each rank takes the one of its local number.
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# Most MPI libraries need one of the plugins that `srun --mpi=list` shows.
if scontrol show config | grep -Eq '^MpiDefault += (none|\(null\))'; then
  export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}
fi
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit dekko "$@" --resume
