"""What is installed or packed runs the main job, away from the checkout."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BIN, CAPTURES, ROOT, Daemon, free_port, wait_for

BUILD = BIN.parent
PROGRAMS = ("firstfault", "firstfault-agent", "firstfault-aggregator")
EXPECTED = json.loads((CAPTURES / "torchrun-logdir.json").read_text())

pytestmark = pytest.mark.skipif("sanitize" in str(BIN), reason="only a release build is shipped")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_job(folder):
    shutil.copytree(CAPTURES / "torchrun-logdir", folder, copy_function=shutil.copy)


def is_whole(report):
    return all(report.get(ranks) == EXPECTED[ranks] for ranks in ("failed_ranks", "victim_ranks"))


def check_main_job(cluster, programs):
    """Agent, aggregator, alert and report, with these programs alone."""
    address = f"127.0.0.1:{free_port()}"
    flags = ["--listen", address, "--http", f"127.0.0.1:{free_port()}"]
    flags += ["--db", cluster.folder / "db", "--webhook", cluster.webhook.url]
    cluster.own(Daemon([programs / "firstfault-aggregator", *flags], cluster.folder / "server.log"))
    flags = ["--aggregator", address, "--job", "4711", "--state-dir", cluster.folder / "state"]
    agent = [programs / "firstfault-agent", *flags, cluster.logs]
    cluster.own(Daemon(agent, cluster.folder / "agent.log"))

    copy_job(cluster.logs / "run")

    assert {alert["local_rank"] for alert in cluster.wait_for_alerts(2)} == {1, 3}
    query = [programs / "firstfault", "job", "4711", "--json", "--aggregator", address]
    wait_for(lambda: is_whole(json.loads(output(*query, cwd="/"))))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output("cmake", "--install", BUILD, "--prefix", folder)
    return folder


def test_the_installed_programs_run_the_main_job(cluster, prefix):
    check_main_job(cluster, prefix / "bin")

    for program in PROGRAMS:
        libraries = output("ldd", prefix / "bin" / program)
        assert str(ROOT) not in libraries and "cuda" not in libraries


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("firstfault jo", ["job", "jobs"]),
        ("firstfault run --ki", ["--kill-after"]),
        ("firstfault jobs --ki", []),
        ("firstfault jobs --search -", []),
        ("firstfault run -- firstfault-agg", ["firstfault-aggregator"]),
        ("firstfault-agent --poll-only --stal", ["--stale-after", "--stall-after"]),
        ("firstfault-aggregator --ver", ["--version"]),
    ],
)
def test_bash_completes_from_help(prefix, line, offered):
    script = """
        source "$0/share/bash-completion/completions/$1"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _firstfault "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin"}

    assert set(output("bash", "-c", script, prefix, *line.split(), env=env).split()) == set(offered)


def test_the_deb_runs_the_main_job(cluster, tmp_path):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, cwd=tmp_path)
    (deb,) = tmp_path.glob("firstfault_*.deb")
    root = tmp_path / "root"
    output("dpkg-deb", "--raw-extract", deb, root)

    check_main_job(cluster, root / "usr/bin")

    version = output("dpkg-deb", "--field", deb, "Version")
    for program in PROGRAMS:
        assert output(root / "usr/bin" / program, "--version") == f"{program} {version}"
    assert "libgrpc++" in output("dpkg-deb", "--field", deb, "Depends")
    settings = {f"/{path.relative_to(root)}" for path in root.glob("etc/firstfault/*")}
    assert set((root / "DEBIAN/conffiles").read_text().split()) == settings


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """Unpacked as "/my tools" in an otherwise empty root."""
    folder = tmp_path_factory.mktemp("tarball")
    archive = output(ROOT / "deploy/packages/make-tarball", BUILD, folder).strip()
    unpacked = folder / "root/my tools"
    unpacked.mkdir(parents=True)
    output("tar", "--extract", "--strip-components=1", "-f", archive, "-C", unpacked)
    return unpacked


@needs_root
def test_the_tarball_needs_nothing_from_its_host(cluster, tarball):
    root = tarball.parent
    chroot = ["chroot", "--userspec=65534:65534", root]
    copy_job(root / "logs")
    decoded = output(*chroot, "/my tools/bin/firstfault", "decode", "--json", "/logs")
    assert is_whole(json.loads(decoded))
    started = output(
        *chroot, "/my tools/bin/firstfault", "run", "--", "/my tools/bin/firstfault", "-h"
    )
    assert "Subcommands:" in started

    aggregator = cluster.aggregator()
    for folder in ("etc", "state"):
        (root / folder).mkdir()
    (root / "etc/hosts").write_text("127.0.0.1 aggregator.test\n")
    (root / "etc/nsswitch.conf").write_text("hosts: files\n")
    os.chown(root / "state", 65534, 65534)
    flags = ["--aggregator", f"aggregator.test:{aggregator.port}"]
    agent = [
        "/my tools/bin/firstfault-agent",
        *flags,
        "--state-dir",
        "/state",
        "--job",
        "j",
        "/logs",
    ]
    agent = cluster.own(Daemon([*chroot, *agent], cluster.folder / "agent.log"))

    assert len(cluster.wait_for_alerts(2)) == 2
    query = [*chroot, "/my tools/bin/firstfault", "job", "j", "--json", *flags]
    wait_for(lambda: is_whole(json.loads(output(*query))))
    assert Path(f"/proc/{agent.process.pid}/comm").read_text().startswith("firstfault")


def test_the_tarball_and_a_job_keep_their_libraries_apart(tarball, tmp_path):
    (tmp_path / "libstdc++.so.6").write_text("another release")
    (tmp_path / "link").symlink_to(tarball / "bin/firstfault")
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "LD_LIBRARY_PATH": str(tmp_path)}

    job = output("link", "run", "--", "sh", "-c", "env; cat /proc/self/maps", env=env)

    assert f"LD_LIBRARY_PATH={tmp_path}\n" in job
    assert "libc.so" in job and str(tarball) not in job


def test_the_tarball_has_its_libraries_notices(tarball):
    notices = tarball / "share/licenses"
    listed = [line.split(":")[0] for line in (notices / "README").read_text().splitlines()[3:]]

    assert {"libc6", "libstdc++6", "libssl3", "libvectorscan-dev"} <= set(listed)
    assert all("opyright" in (notices / package).read_text() for package in listed)
    assert (notices / "common-licenses/LGPL-2.1").is_file()
