"""A real Slurm of one node with two fake GPUs, in namespaces of its own: it has only loopback."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from helpers.project import wait_for

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "unshare", "nsenter", "ip")
CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/etc/slurm/munge.sock
StateSaveLocation=/etc/slurm/state
SlurmdSpoolDir=/etc/slurm/spool
SlurmctldPidFile=/etc/slurm/controller.pid
SlurmdPidFile=/etc/slurm/node.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
EnforcePartLimits=ALL
MinJobAge=3600
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=8 RealMemory=200000 Gres=gpu:2
PartitionName=cards Nodes=node State=UP MaxTime=48:00:00
PartitionName=cores Nodes=node State=UP Default=YES
"""
# Jobs look for their config in /etc/slurm whatever SLURM_CONF says, so the folder is mounted there.
START = """\
ip link set lo up && hostname localhost
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc resolves no name
mount --bind "$1" /etc/slurm && cd /etc/slurm
mkdir state spool && mknod gpu0 c 1 3 && mknod gpu1 c 1 5
echo 'Name=gpu File=/etc/slurm/gpu[0-1]' >gres.conf
mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" --pid-file="$PWD/munge.pid" \\
    --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
slurmctld -D &
slurmd -D -N node &
touch started
wait -n
"""
NAMESPACES = ["--mount", "--net", "--pid", "--uts"]
APART = ["unshare", *NAMESPACES, "--mount-proc", "--fork", "--kill-child"]


@contextmanager
def one_node(folder):
    """Yield what a command must start with to run there. All its processes end with it."""
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}: see .ci/run for Debian's packages")
    if os.geteuid() or subprocess.run([*APART, "true"]).returncode:
        pytest.skip("starting Slurm needs root, and namespaces")
    (folder / "slurm.conf").write_text(CONFIG)
    plain = ["env", "--unset=SLURM_CONF"]
    with (folder / "daemons.log").open("w") as log:
        command = [*APART, *plain, "bash", "-e", "-c", START, "start", folder]
        holder = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_for(lambda: (folder / "started").exists() or holder.poll() is not None)
        assert holder.poll() is None, (folder / "daemons.log").read_text()
        (first,) = psutil.Process(holder.pid).children()
        enter = ["nsenter", f"--target={first.pid}", *NAMESPACES]
        state = [*enter, *plain, "sinfo", "--noheader", "--format=%T"]

        def idle():
            assert holder.poll() is None, (folder / "daemons.log").read_text()
            return subprocess.run(state, capture_output=True).stdout.strip() == b"idle"

        wait_for(idle)
        yield lambda directory: [*enter, *plain, f"--chdir={directory}"]
    finally:
        holder.kill()
        holder.wait()
