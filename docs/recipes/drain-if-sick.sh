#!/bin/sh
# For Slurm's Prolog or HealthCheckProgram. Drains the node only on status 1, a fault that was
# found: status 2 means that gpucheck could not tell, which is no reason to drain.
PATH=/usr/local/bin:/usr/bin:/bin

reason=$(gpucheck health --format line)
if [ $? -eq 1 ]; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="gpucheck: $reason"
fi
# Any other status from a prolog would drain the node too.
exit 0
