#!/bin/bash
# sbatch nvidia.sbatch SUBCOMMAND INPUT [OPTION...] -o OUT.h5
# Not run on a real scheduler. Add your partition and account, and
# load the modules of a dekko that was built with the cuda preset and -DDEKKO_MPI=ON.
# After a time limit, submit the same command again.
#SBATCH --job-name=dekko
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-gpu=16G
#SBATCH --time=00:30:00
#SBATCH --requeue

# Each rank sees all GPUs of its node, and takes the one of its local number.
export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
# Most MPI libraries need one of the plugins that `srun --mpi=list` shows.
if scontrol show config | grep -Eq '^MpiDefault += (none|\(null\))'; then
  export SLURM_MPI_TYPE=${SLURM_MPI_TYPE:-pmix}
fi
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit dekko "$@" --resume
