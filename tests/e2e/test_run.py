"""`firstfault run`: the job must not be able to tell that it is wrapped."""

import json
import os
import pty
import pwd
import random
import select
import signal
import subprocess
import sys
import termios

import pytest
from harness import BIN, CAPTURES, append, assert_line, decode, free_port, run, syslog, wait_for

WRAP = [BIN / "firstfault", "run"]
FAIL = f"printf '%s' '{assert_line()}' >&2"


def test_bytes_streams_stdin_and_status_pass_through():
    data = random.Random(1).randbytes(3_000_000)
    script = "cat; printf 'a\\r\\nb' >&2; exit 42"
    result = run("firstfault", "run", "--", "sh", "-c", script, input=data, text=False)
    assert (result.stdout == data, result.stderr, result.returncode) == (True, b"a\r\nb", 42)


def test_arguments_are_the_jobs_own():
    words = ["--job", "x", "--", "[a,b]", "", "-h", "decode"]
    result = run("firstfault", "run", "--", "printf", "%s|", *words)
    assert result.stdout == "".join(word + "|" for word in words)


def test_one_destination_keeps_the_order():
    script = "for i in 1 2 3; do echo o$i; echo e$i >&2; done"
    output = subprocess.check_output([*WRAP, "--", "sh", "-c", script], stderr=subprocess.STDOUT)
    assert output.split() == [b"o1", b"e1", b"o2", b"e2", b"o3", b"e3"]


def test_a_terminal_stays_a_terminal():
    reader, terminal = pty.openpty()
    script = "import os; print(os.isatty(1), os.isatty(2))"
    command = [*WRAP, "--", sys.executable, "-c", script]
    subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, check=True)
    assert os.read(reader, 100) == b"True False\r\n"


def read_until(reader, text):
    seen = b""
    while text not in seen:
        assert select.select([reader], [], [], 30)[0], seen
        seen += os.read(reader, 4096)


CURSES = """
import curses
key = curses.wrapper(lambda screen: (screen.addstr("ready"), screen.getkey())[1])
print("got", key)
"""
# As less does.
PAGER = """
import os, termios, tty
keys = os.open(os.ttyname(2), os.O_RDONLY)
mode = termios.tcgetattr(keys)
tty.setcbreak(keys)
print("ready")
key = os.read(keys, 1).decode()
termios.tcsetattr(keys, termios.TCSANOW, mode)
print("got", key)
"""


@pytest.mark.parametrize("script", [CURSES, PAGER], ids=["curses", "pager"])
def test_a_full_screen_program_gets_each_key(script):
    keyboard, terminal = pty.openpty()
    mode = termios.tcgetattr(terminal)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    command = [*WRAP, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as job:
        try:
            read_until(keyboard, b"ready")
            os.write(keyboard, b"q")
            read_until(keyboard, b"got q")
            assert job.wait(30) == 0
        finally:
            job.terminate()
    assert termios.tcgetattr(terminal) == mode


SIGNALS = [signal.SIGTERM, signal.SIGHUP, signal.SIGPWR, signal.SIGPROF, signal.SIGRTMIN]


@pytest.mark.parametrize("sent", SIGNALS)
def test_a_signal_reaches_the_job_and_its_death_is_ours(sent):
    # The wrapper outlives the first signal, which the job handles.
    script = f"trap 'trap - {sent:d}; echo heard' {sent:d}; echo up; while sleep 0.05; do :; done"
    # Whatever starts the tests, such as nohup, may ignore some.
    command = ["env", "--default-signal", *WRAP, "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        for line in (b"up\n", b"heard\n"):
            assert job.stdout.readline() == line
            job.send_signal(sent)
        assert job.wait(30) == -sent


def test_a_closed_reader_ends_the_job_as_it_would_have():
    with subprocess.Popen([*WRAP, "--", "yes"], stdout=subprocess.PIPE) as job:
        job.stdout.close()
        assert job.wait(30) == -signal.SIGPIPE


def test_what_the_job_leaves_behind_can_still_write():
    command = [*WRAP, "--", "sh", "-c", "exec 3<&0; (read x <&3; echo late) &"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.wait(30) == 0
        assert job.communicate(b"go\n")[0] == b"late\n"


def test_a_missing_program_is_127():
    result = run("firstfault", "run", "--", "no-such-program")
    assert (result.returncode, result.stderr.count("\n")) == (127, 1)


def test_kill_after_ends_a_hung_job_that_was_reported_at_once():
    result = run("firstfault", "run", "--kill-after", "0.1", "--", "sh", "-c", f"{FAIL}; sleep 600")
    assert result.returncode == -signal.SIGTERM
    ours = [line for line in result.stderr.splitlines() if line.startswith("[firstfault] ")]
    assert "asserted at k.cu:7" in ours[0] and "ending the job" in ours[1]
    assert "ended by signal 15" in ours[2]
    assert ": a process on " in ours[3] and "asserted at k.cu:7" in ours[3]


@pytest.mark.parametrize(
    ("env", "who"),
    [
        ({"RANK": "5"}, "job sh: a process"),
        ({"RANK": "5", "LOCAL_RANK": "1", "SLURM_JOB_ID": "9"}, "job 9: rank 5"),
    ],
)
def test_a_rank_needs_a_local_rank(env, who):
    result = run("firstfault", "run", "--", "sh", "-c", FAIL, env=os.environ | env)
    assert (result.returncode, who in result.stderr) == (0, True)


def test_a_dead_aggregator_does_not_fail_the_job():
    address = f"127.0.0.1:{free_port()}"
    result = run("firstfault", "run", "--aggregator", address, "--", "sh", "-c", FAIL)
    assert (result.returncode, "did not get all" in result.stderr) == (0, True)


def test_torchruns_files_are_followed_and_each_rank_alerts_once(cluster):
    aggregator = cluster.aggregator()
    # As torchrun does with PET_TEE=3 and a filter that shows only local rank 1.
    script = (
        f'[ "$PET_TEE" = 3 ] && cp -r {CAPTURES}/torchrun-logdir/* "$PET_LOG_DIR" && '
        'sed "s/^/[default1]:/" "$PET_LOG_DIR"/*/attempt_0/1/stderr.log'
    )
    flags = ["--per-rank", "--job", "j", "--aggregator", aggregator.address]
    env = os.environ | {"TMPDIR": str(cluster.folder)}
    for attempt in range(2):
        result = run("firstfault", "run", *flags, "--", "sh", "-c", script, env=env)
        assert result.returncode == 0
        assert "2 ranks asserted" in result.stderr and "ranks 0, 2 lost a peer" in result.stderr
        report = aggregator.job("j")
        assert (report["attempt"], report["failed_ranks"]) == (attempt, [1, 3])
        # A real launch has a folder name of its own.
        script = script.replace('* "$PET_LOG_DIR" &&', '*/ "$PET_LOG_DIR/none_abcdefgh" &&')
    wait_for(lambda: len(cluster.webhook.alerts()) >= 4)
    assert sorted(alert["local_rank"] for alert in cluster.webhook.alerts()) == [1, 1, 3, 3]


def test_its_own_report_is_no_failure_to_whoever_reads_it_later():
    first = run("firstfault", "run", "--", "sh", "-c", f"cat {CAPTURES}/torchrun-shared.log >&2")
    ours = [line for line in first.stderr.splitlines(True) if line.startswith("[firstfault] ")]
    assert first.returncode == 0 and "Assertion" in first.stderr and "asserted" in "".join(ours)

    alone = decode(input="".join(ours))
    assert (alone["asserts"], alone["errors"], alone["other_failures"]) == ([], [], [])
    both, original = decode(input=first.stderr), decode(CAPTURES / "torchrun-shared.log")
    assert len(both["attempts"]) == 1 and both["failed_ranks"] == original["failed_ranks"] != []


@pytest.mark.parametrize(
    ("flags", "arguments", "kept"),
    [
        (["--per-rank"], [], False),
        ([], ["--tee=3"], False),
        (["--per-rank"], ["--local_ranks_filter", "0"], True),
        ([], ["--redirects=3"], True),
    ],
)
def test_torchruns_files_stay_only_if_the_console_lacks_them(tmp_path, flags, arguments, kept):
    script = 'cd "$PET_LOG_DIR" && mkdir -p a/attempt_0/0 && echo hello >a/attempt_0/0/stdout.log'
    env = os.environ | {"TMPDIR": str(tmp_path)}

    result = run("firstfault", "run", *flags, "--", "sh", "-c", script, *arguments, env=env)

    assert result.returncode == 0
    assert any(tmp_path.iterdir()) == kept


def test_torchruns_file_stays_if_the_report_names_it(tmp_path):
    script = f'cp -r {CAPTURES}/torchrun-logdir/* "$PET_LOG_DIR"'
    env = os.environ | {"TMPDIR": str(tmp_path)}
    report = tmp_path / "report.json"

    run("firstfault", "run", "--per-rank", "--report", report, "--", "sh", "-c", script, env=env)

    assert os.path.exists(json.loads(report.read_text())["cause"]["evidence"][0]["path"])


def test_lost_output_is_not_hidden():
    with open("/dev/full", "w") as full:
        told = subprocess.run([*WRAP, "--", "echo"], stdout=full, stderr=subprocess.PIPE)
        untold = subprocess.run([*WRAP, "--", "echo"], stdout=full, stderr=full)
    assert (told.returncode, told.stderr.count(b"No space left on device")) == (0, 1)
    assert untold.returncode == 1


EXCEPTION = """Traceback (most recent call last):
  File "/job/train.py", line 5, in <module>
KeyError: 'lr'
"""
# As torchrun leaves a worker's stderr: in its file, and labelled on the console.
WORKER = """
worker() {
  own=$PET_LOG_DIR/none_abcdefgh/attempt_$1/0 && mkdir -p "$own"
  tee "$own/stderr.log" >copy && sed "s/^/$2[default0]:/" copy >&2
}
"""


def wrap(tmp_path, script, *flags, **variables):
    """Returns the wrapper's result and its report."""
    options = {"cwd": tmp_path, "env": os.environ | variables}
    flags = ["--report", "report.json", *flags]
    result = run("firstfault", "run", *flags, "--", "sh", "-c", WORKER + script, **options)
    return result, json.loads((tmp_path / "report.json").read_text())


@pytest.mark.parametrize("label", ["", "0: "], ids=["torchrun", "srun"])
@pytest.mark.parametrize(
    ("text", "field"),
    [(EXCEPTION, "other_failures"), (assert_line(), "asserts")],
    ids=["exception", "assert"],
)
def test_a_workers_file_and_its_console_are_one_failure(cluster, label, text, field):
    aggregator = cluster.aggregator()
    script = f'printf %s "$TEXT" | worker 0 "{label}"; exit 1'
    flags = ["--per-rank", "--job", "j", "--aggregator", aggregator.address]

    _, report = wrap(cluster.folder, script, *flags, TEXT=text, SLURM_NODEID="0")

    assert len(report[field]) == len(aggregator.job("j")[field]) == 1


def test_an_exception_is_quoted_once(tmp_path):
    result, _ = wrap(tmp_path, 'printf %s "$TEXT" >&2; exit 1', TEXT=EXCEPTION)
    ours = [line for line in result.stderr.splitlines() if line.startswith("[firstfault]")]
    assert "".join(ours).count(EXCEPTION.splitlines()[-1]) == 1


@pytest.mark.parametrize(
    ("writer", "own_worker", "hosts"),
    [("job", False, ["here"]), ("stranger", False, [None]), ("stranger", True, [])],
    ids=["ours", "maybe-ours", "another-jobs"],
)
def test_a_shared_log_folder_blames_only_the_host_that_writes(tmp_path, writer, own_worker, hosts):
    failing = "logs/none_failing0/attempt_0/0"
    write = f'mkdir -p {failing}; exec 3>{failing}/stderr.log; printf %s "$TEXT" >&3'
    healthy = "logs/none_healthy0/attempt_0/0"
    script = f"mkdir -p {healthy}; exec 4>{healthy}/stderr.log\n" if own_worker else ""
    script += f"{write if writer == 'job' else ':'}; touch up; read -r _"
    options = {"cwd": tmp_path, "env": os.environ | {"TEXT": assert_line(), "PET_LOG_DIR": "logs"}}
    flags = ["--host", "here", "--report", "report.json"]
    # The job keeps its files open while the wrapper finds them.
    script += "; sleep 1"
    with subprocess.Popen(
        [*WRAP, *flags, "--", "sh", "-c", script], stdin=subprocess.PIPE, **options
    ) as wrapper:
        wait_for((tmp_path / "up").exists)
        if writer == "stranger":
            subprocess.run(["sh", "-c", write], check=True, **options)
        wrapper.communicate(b"\n")

    report = json.loads((tmp_path / "report.json").read_text())
    assert [found.get("host") for found in report["asserts"]] == hosts


def test_a_linked_temporary_folder_that_nodes_share_blames_no_stranger(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "link").symlink_to("shared")
    env = os.environ | {"TMPDIR": str(tmp_path / "link"), "SLURM_JOB_NUM_NODES": "2"}
    script = "ours=$PET_LOG_DIR/none_ours0/attempt_0/0; mkdir -p $ours; exec 4>$ours/stderr.log"
    script += "; touch up; read -r _; sleep 1"
    command = [*WRAP, "--report", "report.json", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, cwd=tmp_path, env=env) as wrapper:
        wait_for((tmp_path / "up").exists)
        (folder,) = (tmp_path / "shared").glob("firstfault-*")
        append(folder / "none_theirs0/attempt_0/0/stderr.log", assert_line())
        wrapper.communicate(b"\n")

    assert json.loads((tmp_path / "report.json").read_text())["asserts"] == []


def test_another_nodes_worker_is_another_failure(tmp_path):
    script = 'printf %s "$TEXT" | worker 0 "0: "; sed "s/^/1: [default0]:/" copy >&2'
    _, report = wrap(tmp_path, script, TEXT=assert_line(), SLURM_NODEID="0")
    assert len(report["asserts"]) == 2


@pytest.mark.parametrize(
    ("second_attempt", "status"),
    [("worker 1 </dev/null; sleep 4", 0), (f"{FAIL} 2>&1; sleep 600", -signal.SIGTERM)],
    ids=["still-starting", "fails-again"],
)
def test_kill_after_spares_a_job_that_has_restarted(tmp_path, second_attempt, status):
    script = f'printf %s "$TEXT" | worker 0; worker 1 </dev/null; sleep 0.5; {second_attempt}'
    result, report = wrap(tmp_path, script, "--kill-after", "2", TEXT=assert_line())
    assert result.returncode == status
    assert report["outcome"] == ("FAILED" if status else "RECOVERED")


@pytest.mark.parametrize(
    ("script", "outcome", "kind", "status"),
    [
        ("echo fine", "SUCCEEDED", None, 0),
        ("printf unfinished >&2; exit 3", "FAILED", "EXCEPTION", 10),
        ('printf %s "$TEXT" >&2; exit 1', "FAILED", "EXCEPTION", 10),
        ('printf %s "$TEXT" >&2', "SUCCEEDED", None, 0),
        ("kill -KILL $$", "FAILED", "SIGNAL", 11),
        ("exec env --default-signal sh -c 'kill -INT $$'", "FAILED", "SIGNAL", 13),
    ],
)
def test_the_verdict_knows_the_exit_status(tmp_path, script, outcome, kind, status):
    result, report = wrap(tmp_path, script, "--exit-code", TEXT=EXCEPTION)
    verdict = (report["outcome"], report.get("cause", {}).get("kind"), result.returncode)
    assert verdict == (outcome, kind, status)
    assert ("[firstfault]" in result.stderr) == (outcome == "FAILED" and "TEXT" in script)


def test_a_report_that_cannot_be_written_stops_the_job_from_starting(tmp_path):
    result = run("firstfault", "run", "--report", tmp_path / "no/report", "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert f"cannot write the report to {tmp_path}/no/report" in result.stderr


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_does_not_lead_into_the_report(tmp_path, closed):
    job = [*WRAP, "--report", "report.json", "--", "sh", "-c", "echo out; echo err >&2"]
    subprocess.run(["sh", "-c", f'exec "$@" {closed}', "sh", *job], cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "report.json").read_text())["outcome"] == "SUCCEEDED"


def test_python_does_not_hold_its_output_back():
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    # It ends with no flush, as a job that is killed does.
    job = ["run", "--", sys.executable, "-c", "import os; print('step 1'); os._exit(0)"]
    assert run("firstfault", *job, env=env).stdout == "step 1\n"
    assert run("firstfault", *job, env=env | {"PYTHONUNBUFFERED": ""}).stdout == ""


@pytest.mark.parametrize(
    ("env", "flags", "owner"),
    [
        ({}, [], pwd.getpwuid(os.getuid()).pw_name),
        ({}, ["--label", "user=ada"], "ada"),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_USER": "bo"}, [], "bo"),
        ({"KUBERNETES_SERVICE_HOST": "127.0.0.1"}, ["--label", "namespace=vision"], "vision"),
    ],
)
def test_a_jobs_owner_is_its_user_unless_something_else_says(cluster, env, flags, owner):
    aggregator = cluster.aggregator()
    flags = [*flags, "--aggregator", aggregator.address]
    run("firstfault", "run", *flags, "--", "sh", "-c", FAIL, env=os.environ | env)
    (job,) = json.loads(aggregator.cli("jobs", "--json").stdout)["jobs"]
    assert job["owner"] == owner


def test_a_failure_is_the_termination_message(tmp_path):
    message = tmp_path / "termination-log"

    def after(script):
        run("firstfault", "run", "--termination-log", message, "--", "sh", "-c", script)
        return message.read_text() if message.exists() else None

    assert after(f"{FAIL}; exit 1") is None
    message.touch()
    assert after("true") == ""
    assert after(f"{FAIL}; exit 1").startswith("job sh: ") and "k.cu:7" in message.read_text()
    assert after(f"echo mine >{message}; {FAIL}; exit 1") == "mine\n"

    message.write_text("")
    sites = (assert_line(file=f"/é{it}.cu", condition="é" * 400) for it in range(30))
    append(tmp_path / "long", "".join(sites))
    text = after(f"cat {tmp_path}/long; exit 1")
    assert 2000 < len(text.encode()) <= 4096
    assert text.startswith("job sh: a process") and "\n...\n\n" in text
    assert text.splitlines()[-1].startswith("coverage ")


@pytest.mark.parametrize(
    "host, days_ago, reason",
    [("n1", 0, "xid-bus"), ("n33", 0, "bad-exit"), ("n1", 3, "bad-exit"), ("n1", 300, "bad-exit")],
)
def test_a_printed_xid_is_the_cause_only_if_it_is_new_and_this_hosts(
    tmp_path, host, days_ago, reason
):
    line = syslog(host, "NVRM: Xid (PCI:0000:3b:00): 79, fallen off the bus", days_ago)
    flags = ["--host", "n1", "--report", tmp_path / "report.json"]

    run("firstfault", "run", *flags, "--", "sh", "-c", 'echo "$0"; exit 1', line)

    cause = json.loads((tmp_path / "report.json").read_text())["cause"]
    assert cause["reason"] == reason and "n33" not in cause["hosts"]
