#!/bin/sh
# Holds every pair of the job's nodes to the limits of a profile. Flags go on to `fabscope links`.
#
#   sbatch --wait --nodelist='cn[01-16]' examples/acceptance.sbatch [FLAGS]
#
# The nodes are exclusive, since another job on one would make it a suspect.
#SBATCH --job-name=acceptance
#SBATCH --output=acceptance-%j.out
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --no-requeue
#SBATCH --time=30:00
set -u

# Slurm runs a copy of this script, so the path starts from the folder that it was submitted in.
profile=${ACCEPTANCE_PROFILE:-examples/acceptance.toml}
name=acceptance-$SLURM_JOB_ID

# No srun: fabscope starts its own steps. Without --by, a job of one node would map its cores.
fabscope links "$profile" --by host --output "$name.json" "$@"
verdict=$?

# A scan that failed needs its report most. Only one that never started leaves no result.
if [ -e "$name.json" ]; then
    fabscope export "$name.json" --output "$name.html"
fi
exit "$verdict"
