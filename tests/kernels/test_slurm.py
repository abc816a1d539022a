"""Runs inside the jobs of a real Slurm, which does not look into the cgroups below a job's."""

import csv
import json
import sys
from pathlib import Path

import pytest

from tests.support.cgroups import Cgroup, mount_point
from tests.support.checks import assert_delay, wait_until
from tests.support.installation import CHECKOUT
from tests.support.lab import ALICE, PEER_V4, Lab
from tests.support.shaping import IN_MS, LINK, OUT_MS

pytestmark = [pytest.mark.kernels("6.1"), pytest.mark.spoils_guest, pytest.mark.timeout(900)]

SLURM_CONF = """
ClusterName=test
SlurmctldHost=guest(127.0.0.1)
SlurmUser=root
StateSaveLocation=/run/slurm-state
SlurmdSpoolDir=/run/slurm-spool
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
KillWait=3
NodeName=guest NodeAddr=127.0.0.1 CPUs=1 RealMemory=1000 State=UNKNOWN
PartitionName=all Nodes=guest Default=YES State=UP
"""
CGROUP_CONF = "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\nConstrainRAMSpace=yes\n"
# It ignores SIGTERM, and has a child in a session of its own.
STUBBORN = f"trap '' TERM; setsid sleep 600 & ping -n -c 3 -i 0.1 {PEER_V4} >pings; touch started; sleep 600"
TEST = f"""
import subprocess
def test_it(netconfig_link):
    netconfig_link({LINK!r})
    subprocess.run(["sh", "-c", {STUBBORN!r}])
"""


@pytest.fixture(scope="module")
def cluster(programs):
    with Lab(programs) as lab:
        node = lab.node
        node.run(["sh", "-c", f"tar -C {CHECKOUT}/build/slurm -c . | tar -C / -x --keep-directory-symlink"])
        with open("/etc/passwd", "a") as accounts:
            print(f"alice:x:{ALICE}:{ALICE}::/tmp:/bin/sh", file=accounts)
        Path("/etc/slurm").mkdir(exist_ok=True)
        Path("/etc/slurm/slurm.conf").write_text(SLURM_CONF)
        Path("/etc/slurm/cgroup.conf").write_text(CGROUP_CONF)
        (mount_point() / "system.slice").mkdir()
        for parent in (mount_point(), mount_point() / "system.slice"):
            # This Slurm overlooks the last controller that a cgroup lists.
            (parent / "cgroup.subtree_control").write_text("+cpu +cpuset +memory +pids")
        node.run("mkdir -p /run/munge /run/slurm-state /run/slurm-spool /var/log/munge /var/lib/munge /etc/munge")
        node.run("mungekey --create --force", "munged --force")
        node.start_backend()
        node.root.start("slurmctld -D")
        node.root.start("slurmd -D")
        wait_until("Slurm is up", lambda: "idle" in node.root.run("sinfo -h -o %t", check=False).stdout, timeout=30)
        yield node


@pytest.fixture
def home(cluster, request):
    directory = cluster.directory / request.node.name.translate(str.maketrans("[] ", "---"))
    directory.mkdir()
    directory.chmod(0o777)
    return directory


def submit(node, home, script):
    return (
        node.user(ALICE)
        .run(["sbatch", "--parsable", "--mem=300", f"--chdir={home}", f"--wrap={script}"])
        .stdout.strip()
    )


def processes_of_alice(node):
    return node.root.run(f"pgrep -a -u {ALICE}", check=False).stdout


@pytest.mark.parametrize("way", ["run", "fixture"])
def test_cancelling_a_job_leaves_no_process_link_or_cgroup(cluster, home, programs, way):
    (home / "stubborn").write_text(STUBBORN)
    (home / "test_job.py").write_text(TEST)
    tools = next(path for path in sys.path if path.endswith("site-packages"))
    pytest_command = f"PYTHONPATH={tools} {programs}/python -m pytest --disable-plugin-autoload -p netconfig_pytest"
    job = submit(cluster, home, f"netconfig run {LINK} -- sh stubborn" if way == "run" else pytest_command)
    wait_until("the job has started", (home / "started").exists)
    assert_delay("in the job", float((home / "pings").read_text().split(" = ")[1].split("/")[0]), IN_MS + OUT_MS)
    alice = cluster.user(ALICE)
    assert len(alice.links()) == 1

    alice.run(f"scancel {job}")
    wait_until("the job has ended", lambda: not cluster.run("squeue -h"))
    wait_until("its processes have gone", lambda: not processes_of_alice(cluster))
    wait_until("its link has gone", lambda: not alice.links())
    wait_until("its cgroups have gone", lambda: not list(mount_point().glob(f"system.slice/*/job_{job}")))


def test_the_doctor_tells_of_a_memory_limit_that_programs_in_a_run_will_not_find(cluster):
    limited = mount_point() / "system.slice/limited"
    limited.mkdir()
    (limited / "memory.max").write_text("300M")
    checks = json.loads(cluster.user(ALICE, Cgroup(limited)).netconfig("doctor --json").stdout)["checks"]
    (check,) = (each for each in checks if each["name"] == "limits")
    assert (check["status"], f"memory.max is {300 << 20}" in check["message"]) == ("warning", True)


def test_a_job_array_runs_a_sweep_whose_parts_merge(cluster, home):
    (home / "s.toml").write_text('link = "IN"\ncommand = "echo RESULT x {value}"\n[vary]\nvalue = [1, 2, 3]')
    script = "netconfig sweep s.toml -o out --shard $SLURM_ARRAY_TASK_ID/2"
    cluster.user(ALICE).run(["sbatch", "--array=1-2", "--mem=300", f"--chdir={home}", f"--wrap={script}"])
    wait_until("the tasks have ended", lambda: not cluster.run("squeue -h"), timeout=30)
    summary = csv.DictReader((home / "out/summary.csv").read_text().splitlines())
    assert [(row["n"], row["x_mean"]) for row in summary] == [("1", "1"), ("1", "2"), ("1", "3")]
    assert sorted(log.read_text().count("#1: ok") for log in home.glob("slurm-*.out")) == [1, 2]
