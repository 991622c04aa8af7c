"""A real Slurm with accounting: one node and two fake GPUs, in namespaces with only loopback."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

PROGRAMS = (
    "slurmctld",
    "slurmd",
    "sbatch",
    "munged",
    "unshare",
    "nsenter",
    "ip",
    "slurmdbd",
    "mariadbd",
)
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
SchedulerParameters=batch_sched_delay=0,sched_interval=1
EnforcePartLimits=ALL
KillWait=1
ReturnToService=2
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=16 RealMemory=200000 Gres=gpu:2
PartitionName=cards Nodes=node State=UP MaxTime=48:00:00
PartitionName=cores Nodes=node State=UP Default=YES
MinJobAge=3600
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePass=/etc/slurm/munge.sock
AccountingStorageEnforce=associations,limits,qos
PreemptType=preempt/qos
PreemptMode=REQUEUE
"""
DATABASE_CONFIG = """\
AuthInfo=socket=/etc/slurm/munge.sock
DbdHost=localhost
SlurmUser=root
PidFile=/etc/slurm/accounting.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
"""
# Jobs look for their config in /etc/slurm whatever SLURM_CONF says, so the folder is mounted there.
PREPARE = """\
ip link set lo up && hostname localhost
ip address add 127.0.0.2/8 dev lo  # with 127.0.0.1 alone, glibc resolves no name
mount --bind "$1" /etc/slurm && cd /etc/slurm
mkdir state spool && mknod gpu0 c 1 3 && mknod gpu1 c 1 5
echo 'Name=gpu File=/etc/slurm/gpu[0-1]' >gres.conf
mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --socket="$PWD/munge.sock" --pid-file="$PWD/munge.pid" \\
    --seed-file="$PWD/munge.seed" --log-file="$PWD/munge.log"
"""
# The account 42 and the QOS 1.1 do not exist, so a name that was read as a number is refused.
START_ACCOUNTING = """\
mkdir database && mount -t tmpfs tmpfs database
ours="--no-defaults --user=root --datadir=$PWD/database --innodb-log-file-size=8M"
mariadb-install-db $ours --skip-test-db --auth-root-authentication-method=normal >/dev/null
mariadbd $ours --socket="$PWD/database/socket" --bind-address=127.0.0.1 &
until [ -S database/socket ]; do kill -0 $!; sleep 0.2; done
slurmdbd -D &
until sacctmgr -n list cluster 2>/dev/null; do kill -0 $!; sleep 0.5; done
sacctmgr -i add cluster test
sacctmgr -i add qos 1.10
sacctmgr -i add qos brief MaxWall=1
sacctmgr -i add qos urgent Preempt=1.10 Priority=100
sacctmgr -i add account 0042
sacctmgr -i add user root Account=0042 QOS=normal,1.10,brief,urgent
"""
START = """\
# After `scontrol shutdown slurmctld` it comes back with no memory of any job.
while true; do slurmctld -D -c -i; done &
slurmd -D -N node &
touch started
wait -n
"""
NAMESPACES = ["--mount", "--net", "--pid", "--uts"]
APART = ["unshare", *NAMESPACES, "--mount-proc", "--fork", "--kill-child"]


def eventually(found, explain=lambda: ""):
    """Return what `found` returns, once that is anything. It asks seldom, since asking is dear."""
    for _ in range(1200):
        if result := found():
            return result
        time.sleep(0.5)
    raise TimeoutError(explain())


@contextmanager
def one_node(folder):
    """Yield what a command must start with to run there. All its processes end with it."""
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}: see .ci/run for Debian's packages")
    if os.geteuid() or subprocess.run([*APART, "true"]).returncode:
        pytest.skip("starting Slurm needs root, and namespaces")
    (folder / "slurm.conf").write_text(CONFIG)
    (folder / "slurmdbd.conf").write_text(DATABASE_CONFIG)
    (folder / "slurmdbd.conf").chmod(0o600)
    script = PREPARE + START_ACCOUNTING + START
    plain = ["env", "--unset=SLURM_CONF"]
    with (folder / "daemons.log").open("w") as log:
        command = [*APART, *plain, "bash", "-e", "-c", script, "start", folder]
        holder = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        eventually(lambda: (folder / "started").exists() or holder.poll() is not None)
        assert holder.poll() is None, (folder / "daemons.log").read_text()
        (first,) = psutil.Process(holder.pid).children()
        enter = ["nsenter", f"--target={first.pid}", *NAMESPACES]
        state = [*enter, *plain, "sinfo", "--noheader", "--format=%T"]

        def idle():
            assert holder.poll() is None, (folder / "daemons.log").read_text()
            return subprocess.run(state, capture_output=True).stdout.strip() == b"idle"

        eventually(idle)
        yield lambda directory: [*enter, *plain, f"--chdir={directory}"]
    finally:
        holder.kill()
        holder.wait()
