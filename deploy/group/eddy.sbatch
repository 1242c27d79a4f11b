#!/usr/bin/env bash
# A group with one member for each of Slurm's tasks. The arguments are eddyd's flags:
#   sbatch --nodes=4 deploy/group/eddy.sbatch --listen=0.0.0.0:50151 --tenants=... --tls_cert=... --tls_key=... --state_dir=...
# For GPUs, give each node as many of them as tasks: --ntasks-per-node=8 --gpus-per-node=8
#SBATCH --job-name=eddy
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --requeue

# mpirun takes the machines from the allocation. Open MPI 4 has no --with-ft; leave it out there.
exec mpirun --with-ft ulfm --bind-to none eddyd "$@"
