"""The kernel's events reach the job that they befell, and no other."""

import os
import shutil
import subprocess

import pytest
from harness import ROOT, append, assert_line, wait_for

HOST = "node7"
HOST_JOB = f"host:{HOST}"
LAUNCH_FAILURE = "RuntimeError: CUDA error: unspecified launch failure\n"
ILLEGAL_ADDRESS = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
# Above the kernel's highest pid.
NO_PID = 4_200_000
SLURM_SCOPE = "/system.slice/slurmstepd.scope"


def xid(code, pid="'<unknown>'", name="<unknown>", bus="3b", stamp="[   57.003816] "):
    return f"{stamp}NVRM: Xid (PCI:0000:{bus}:00): {code}, pid={pid}, name={name}, details\n"


def oom_kill(pid=NO_PID, cgroup="/user.slice"):
    return (
        "[ 9.1] oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),cpuset=/,mems_allowed=0,"
        f"oom_memcg={cgroup},task_memcg={cgroup},task=python,pid={pid},uid=1000\n"
        f"[ 9.2] Memory cgroup out of memory: Killed process {pid} (python) total-vm:9000kB\n"
    )


class Node:
    def __init__(self, cluster):
        self.cluster = cluster
        self.kernel_log = cluster.folder / "kern.log"
        self.kernel_log.touch()
        self.job_files = cluster.folder / "jobs"
        self.job_files.mkdir()
        self.aggregator = cluster.aggregator()
        self.processes = []

    def start(self, **options):
        flags = ["--kernel-log", self.kernel_log, "--host", HOST, "--job-files", self.job_files]
        self.agent = self.cluster.agent(self.aggregator, *flags, self.cluster.logs, **options)

    def job(self, name, script="exec sleep 600"):
        """A process that has printed a line to its log, which the agent has found."""
        with self.log(name).open("w") as log:
            command = ["sh", "-c", f"echo step 1; {script}"]
            self.processes.append(subprocess.Popen(command, stdout=log))
        wait_for(lambda: self.aggregator.job(name) and self.log(name).stat().st_size)
        return self.processes[-1]

    def log(self, name):
        return self.cluster.logs / f"{name}.log"

    def cause(self, job):
        return self.aggregator.job(job).get("cause", {})

    def wait_for_cause(self, job, kind):
        wait_for(lambda: self.cause(job).get("kind") == kind)
        return self.cause(job)

    def settle(self):
        """Returns once the agent has placed every event that it has read, and sent it."""
        wait_for(lambda: self.position() == self.kernel_log.stat().st_size)
        assert self.agent.stop() == 0

    def position(self):
        return int((self.agent.state / "kernel-log-position").read_text().split()[2])

    def placed(self):
        """The job of each event that the agent has placed."""
        return [line.split()[-1] for line in self.agent.log().splitlines() if " goes to " in line]


@pytest.fixture
def node(cluster):
    node = Node(cluster)
    yield node
    for process in node.processes:
        process.kill()
        process.wait()


def test_an_event_goes_to_the_job_whose_process_it_names(node):
    node.start()
    node.job("healthy")
    direct = node.job("direct")
    pid_file = node.cluster.folder / "pid"
    node.job("piped", f"timeout 60 sh -c 'echo $$ >{pid_file}; exec sleep 60' 2>&1 | cat")
    piped = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))

    append(node.kernel_log, "[ 1.0] eth0: up\n" + xid(79, direct.pid, "sleep"))
    append(node.kernel_log, xid(31, piped, "sleep", bus="5d"))

    cause = node.wait_for_cause("direct", "GPU_HARDWARE")
    assert (cause["hosts"], cause["action"]) == ([HOST], "RETRY_ELSEWHERE")
    assert (cause["evidence"][0]["path"], cause["evidence"][0]["line"]) == (str(node.kernel_log), 2)
    assert node.wait_for_cause("piped", "GPU_FAULT")["action"] == "FIX"
    os.kill(piped, 9)
    assert sorted(node.placed()) == ["direct", "piped"]


def test_with_no_pid_it_goes_to_the_job_that_fails_with_it(node):
    node.start()
    node.job("healthy")
    node.job("dying")

    append(node.kernel_log, xid(79))
    append(node.log("dying"), LAUNCH_FAILURE)

    node.wait_for_cause("dying", "GPU_HARDWARE")
    node.settle()
    assert node.placed() == ["dying"]


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ({}, HOST_JOB),
        ({"silent": "exec sleep 600"}, "silent"),
        ({"working": "while sleep 0.1; do echo step; done"}, HOST_JOB),
        ({"one": "exec sleep 600", "two": "exec sleep 600"}, HOST_JOB),
    ],
    ids=["idle", "silent", "working", "two"],
)
def test_a_hardware_fault_that_no_job_mentions(node, jobs, expected):
    node.start()
    for name, script in jobs.items():
        node.job(name, script)

    append(node.kernel_log, xid(79))

    assert node.wait_for_cause(expected, "GPU_HARDWARE")["hosts"] == [HOST]
    assert node.placed() == [expected]


def test_a_host_is_marked_though_its_job_dies_of_something_else(node):
    node.start()
    job = node.job("train")

    append(node.log("train"), assert_line())
    node.wait_for_cause("train", "DEVICE_ASSERT")
    append(node.kernel_log, xid(79, job.pid, "sleep"))

    node.wait_for_cause(HOST_JOB, "GPU_HARDWARE")
    assert node.cause("train")["kind"] == "DEVICE_ASSERT"


def test_what_befalls_another_process_fails_no_job(node):
    node.start()
    node.job("healthy")

    append(node.kernel_log, xid(43, NO_PID, "python") + oom_kill() + xid(63, bus="5d"))
    append(node.kernel_log, f"Jan  5 03:02:11 {HOST} someone: {xid(79, stamp='')}")

    node.settle()
    assert node.placed() == []
    assert node.aggregator.job("healthy")["outcome"] == "NO_FAILURE_SEEN"


def test_an_oom_kill_explains_a_job_that_died_without_a_word(node):
    node.start()
    job = node.job("lone")

    job.kill()
    job.wait()
    append(node.kernel_log, oom_kill(job.pid))

    assert node.wait_for_cause("lone", "HOST_OUT_OF_MEMORY")["hosts"] == [HOST]


def test_a_control_group_names_the_job(node):
    pod = "0c5e1f6a-1111-2222-3333-444455556666"
    append(node.job_files / "1.job", "job=4711\n")
    append(node.job_files / "2.job", "job=4700_3\nslurm_job_id=4712\n")
    append(node.cluster.logs / f"vision_train-x7k2p_{pod}/main/0.log", "step 1\n")
    node.start()

    append(node.kernel_log, oom_kill(NO_PID, "/slurm/uid_1000/job_4712/step_0/task_0"))
    append(node.kernel_log, oom_kill(NO_PID + 1, "/system.slice/slurmstepd.scope/job_9/step_0"))
    slices = f"/kubepods.slice/kubepods-burstable-pod{pod.replace('-', '_')}.slice/cri-1.scope"
    append(node.kernel_log, oom_kill(NO_PID + 2, slices))

    node.settle()
    assert node.placed() == ["4700_3", "vision/train"]
    assert node.cause("4700_3")["kind"] == "HOST_OUT_OF_MEMORY"


def test_a_control_group_that_is_named_by_sluid_finds_the_job_file(node):
    append(node.job_files / "1.job", "job=4711\nsluid=s8G5M22WGXB100\n")
    append(node.job_files / "2.job", "job=4712\nsluid=sEKNKTV3WPV500\n")
    node.start()

    for pid, sluid in enumerate(("s8G5M22WGXB200", "sEKNKTV3WPV500"), NO_PID):
        append(node.kernel_log, oom_kill(pid, f"{SLURM_SCOPE}/{sluid}/step_0/user/task_0"))

    node.settle()
    assert node.placed() == ["4712"]
    assert node.cause("4712")["kind"] == "HOST_OUT_OF_MEMORY"
    assert "sluid" not in node.aggregator.job("4712").get("labels", {})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root's slurmstepd is believed")
def test_without_the_hook_slurmstepd_tells_which_job_a_sluid_is(node):
    folder, job = node.cluster.folder, f"{SLURM_SCOPE}/s8G5M22WGXB100"
    stepd = shutil.copy(shutil.which("sleep"), folder / "slurmstepd")
    node.processes.append(subprocess.Popen(["slurmstepd: [4711.batch]", "600"], executable=stepd))
    # In the agent's own view of /proc, that process is in the job's control group.
    (folder / "cgroup").write_text(f"0::{job}/step_batch/slurm\n")
    mount = f'mount --bind {folder}/cgroup /proc/{node.processes[0].pid}/cgroup && exec "$@"'
    for name in ("4711", "4712"):
        append(node.cluster.logs / f"slurm-{name}.out", "step 1\n")
    node.start(wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])
    wait_for(lambda: node.aggregator.job("4711"))

    append(node.kernel_log, oom_kill(NO_PID, f"{job}/step_0/user/task_0"))

    node.settle()
    assert node.placed() == ["4711"]


def test_a_flood_is_one_event_and_marks_no_host(node):
    node.start()
    node.job("train")

    append(node.log("train"), ILLEGAL_ADDRESS)
    append(node.kernel_log, xid(13) * 5000 + xid(13, NO_PID, "cuda-EvtHandlr") + xid(43, NO_PID))

    node.settle()
    assert node.placed() == ["train"]
    assert node.cause("train")["kind"] == "GPU_FAULT"
    assert len(node.cluster.wait_for_alerts(1)) == 1


@pytest.mark.parametrize(
    "line",
    [
        xid(79, stamp="4,1372,57003816,-;"),
        xid(79, stamp=f"Jan  5 03:02:11 {HOST} kernel: [   57.003816] "),
        xid(79, stamp=f"2019-01-05T03:02:11.003+00:00 {HOST} kernel: "),
        xid(79, stamp="kern  :warn  : [Mon Jan  5 03:02:11 2019] "),
        xid(79, stamp="\ufeff\x1b[32m[   57.003816] \x1b[0m").replace("\n", "\r\n"),
        "nvidia-nvswitch0: SXid (PCI:0000:c3:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n",
    ],
    ids=["kmsg", "syslog", "rsyslog", "dmesg", "saved", "sxid"],
)
def test_a_line_is_new_whatever_its_stamp(node, line):
    node.start()
    append(node.log("train"), LAUNCH_FAILURE)
    node.wait_for_cause("train", "GPU_FAULT")

    append(node.kernel_log, line)

    assert "stale" not in node.wait_for_cause("train", "GPU_HARDWARE")["seen"]
    assert len(node.aggregator.job("train")["attempts"]) == 1


def test_each_line_counts_once_from_the_first_start_on(node):
    def faults_after(change):
        change()
        node.settle()
        return len(node.placed())

    def restart_after(text):
        append(node.kernel_log, text)
        node.agent.start()

    def rotate():
        node.agent.start()
        node.kernel_log.rename(node.kernel_log.with_suffix(".1"))
        append(node.kernel_log, xid(79, bus="9a"))

    append(node.kernel_log, xid(48) * 3)
    assert faults_after(node.start) == 0
    assert faults_after(lambda: restart_after(xid(79))) == 1
    assert faults_after(lambda: restart_after("[ 99.0] eth0: up\n")) == 1
    assert faults_after(rotate) == 2


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir], ids=["missing", "folder"])
def test_an_unreadable_log_is_one_warning_and_a_gap(node, make):
    node.kernel_log.unlink()
    make(node.kernel_log)
    node.start()
    node.job("train")

    (gap,) = wait_for(lambda: node.aggregator.job("train")["coverage"]["gaps"])
    assert gap["path"] == str(node.kernel_log)
    append(node.log("train"), LAUNCH_FAILURE)
    node.wait_for_cause("train", "GPU_FAULT")
    assert node.agent.log().count("cannot read the kernel's log") == 1


def test_nvml_stands_in_for_an_unreadable_log(node):
    library = node.cluster.folder / "libnvidia-ml.so.1"
    source = ROOT / "tests/e2e/fake_nvml.cc"
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source], check=True)
    events = node.cluster.folder / "events"
    node.kernel_log.unlink()
    node.start(env={"LD_LIBRARY_PATH": str(library.parent), "FAKE_NVML_EVENT": str(events)})
    node.job("train")

    append(node.log("train"), LAUNCH_FAILURE)
    append(events, "1 79\n")

    cause = node.wait_for_cause("train", "GPU_HARDWARE")
    for name in ("GPU 1", "0000:3b:00", "GPU-fake-1"):
        assert name in cause["summary"] + cause["evidence"][0]["text"]


@pytest.mark.parametrize(("text", "code"), [(assert_line(), 43), (ILLEGAL_ADDRESS, 31)])
def test_a_jobs_own_fault_keeps_its_xid_as_evidence(node, text, code):
    node.start()
    node.job("train")
    append(node.log("train"), text)
    append(node.kernel_log, xid(code))
    wait_for(lambda: f"): {code}, " in str(node.cause("train").get("evidence")))
    assert node.cause("train")["action"] == "FIX"
