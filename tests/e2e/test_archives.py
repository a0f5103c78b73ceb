"""Compressed logs and archives, given to `decode`."""

import bz2
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import tarfile
import zipfile

import pytest
from harness import DEVICE_ERROR, append, assert_line, decode, run

# Longer than one read, and hard to compress.
STEPS = "".join(f"step {n} batch {random.Random(n).getrandbits(99):x}\n" for n in range(9000))
FAILED = (STEPS + assert_line()).encode()
RANKS = {
    f"logs/none_abcd1234/attempt_0/{rank}/stderr.log": (
        f"{STEPS}{assert_line(line=line)}[rank{rank}]: {DEVICE_ERROR}".encode()
    )
    for rank, line in ((1, 7), (3, 20))
}


def piped(*command):
    return lambda data: subprocess.run(command, input=data, capture_output=True, check=True).stdout


COMPRESSIONS = {
    "gz": gzip.compress,
    "bz2": lambda data: bz2.compress(data, 1),
    "xz": lzma.compress,
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE),
    "zst": piped("zstd"),
    "lz4": piped("lz4"),
}


def tar(files):
    """A value that is text makes a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, data
                archive.addfile(entry)
            else:
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


ARCHIVES = {
    "tar": tar,
    "2.tar": lambda files: b"".join(tar({name: data}) for name, data in files.items()),
    "zip": zipped,
    "tgz": lambda files: gzip.compress(tar(files)),
    "tar.xz": lambda files: lzma.compress(tar(files), preset=0),
    "tar.zst": lambda files: COMPRESSIONS["zst"](tar(files)),
}


def attempt(*args, **options):
    return run("firstfault", "decode", "--json", *args, **options)


def sites(report):
    return {found["line"]: found.get("rank") for found in report["asserts"]}


def gaps(report):
    return {gap["path"]: gap["reason"] for gap in report["coverage"]["gaps"]}


@pytest.mark.parametrize("ending", COMPRESSIONS)
def test_a_compressed_log_is_read_in_a_folder_by_any_name_and_on_stdin(tmp_path, ending):
    packed = COMPRESSIONS[ending](FAILED)
    append(tmp_path / "run/setup.log", "installed\n")
    append(tmp_path / f"run/train.log.{ending}", packed)
    append(tmp_path / "download", packed)
    for report in (
        decode(tmp_path / "run"),
        decode(tmp_path / "download"),
        decode(input=packed, text=False),
    ):
        assert (report["asserts"][0]["seen"]["line"], gaps(report)) == (9001, {})


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst"])
def test_streams_that_follow_each_other_are_one_file(ending):
    packed = b"".join(map(COMPRESSIONS[ending], (b"step 1\n", b"", assert_line().encode())))
    assert decode(input=packed, text=False)["asserts"][0]["seen"]["line"] == 2


def test_rotations_in_several_compressions_are_one_log(tmp_path):
    append(tmp_path / "a.log.2.xz", lzma.compress(assert_line(0).encode()))
    append(tmp_path / "a.log.1.bz2", bz2.compress(assert_line(1).encode()))
    append(tmp_path / "a.log", assert_line(2))
    append(tmp_path / "a.log.xz", lzma.compress(assert_line(2).encode()))
    report = decode(tmp_path)
    assert ([a["lines"] for a in report["asserts"]], report["coverage"]["logs"]) == ([3], 1)


@pytest.mark.parametrize("ending", ARCHIVES)
def test_an_archive_gives_the_report_of_its_folder(tmp_path, ending):
    files = RANKS | {
        "logs/notes.md": assert_line(line=90).encode(),
        "logs/.git/ORIG_HEAD": assert_line(line=91).encode(),
        "logs/weights": random.Random(1).randbytes(9000) + assert_line(line=92).encode(),
    }
    for name, data in files.items():
        append(tmp_path / name, data)
    packed = ARCHIVES[ending](files)
    append(tmp_path / f"sent/a.{ending}", packed)
    expected = decode(tmp_path / "logs")
    assert sites(expected) == {7: 1, 20: 3}
    for report in (
        decode(tmp_path / f"sent/a.{ending}"),
        decode(tmp_path / "sent"),
        decode(input=packed, text=False),
    ):
        assert (sites(report), report["coverage"]) == (sites(expected), expected["coverage"])
        assert report["job_id"] == expected["job_id"]


@pytest.mark.parametrize("ending", ["tar", "zip"])
def test_an_archives_jobs_rotations_and_inner_archives_are_found(tmp_path, ending):
    files = {
        "runs/größe/train.log": assert_line(1).encode(),
        "runs/größe/train.log.1.gz": gzip.compress(assert_line(0).encode()),
        "runs/other/node.zip": zipped({"train.log": FAILED}, zipfile.ZIP_STORED),
    }
    append(tmp_path / "a", ARCHIVES[ending](files))
    lines = attempt("--each", "a", cwd=tmp_path).stdout.splitlines()
    assert [(it["job_id"], it["asserts"][0]["lines"]) for it in map(json.loads, lines)] == [
        ("a/runs/größe", 2),
        ("a/runs/other", 1),
    ]


def test_a_copy_or_a_data_set_beside_the_logs_adds_nothing(tmp_path):
    append(tmp_path / "logs/train.log", assert_line())
    append(tmp_path / "logs.tar", tar({"logs/train.log": assert_line().encode()}))
    append(tmp_path / "logs.zip", zipped({"train.log": assert_line()}))
    append(tmp_path / "shard-0.tar", tar({"0001.txt": assert_line(line=90).encode()}))
    append(tmp_path / "model.pth.tar", b"weights")
    report = decode(tmp_path)
    assert ([a["lines"] for a in report["asserts"]], report["coverage"]["logs"]) == ([1], 1)


def test_an_entrys_name_is_only_text_and_nothing_is_left_behind(tmp_path):
    append(tmp_path / "outside.log", assert_line(line=90))
    files = {
        "../up.log": assert_line(line=1).encode(),
        f"{tmp_path}/absolute.log": assert_line(line=2).encode(),
        "$(touch x)\x1b[2J.log": assert_line(line=3).encode(),
        "link.log": str(tmp_path / "outside.log"),
        "latest.log": "up.log",
    }
    append(tmp_path / "work/a.tar", tar(files))
    before = set(tmp_path.rglob("*"))
    options = {"cwd": tmp_path / "work", "env": os.environ | {"TMPDIR": str(tmp_path)}}
    report = decode("a.tar", **options)
    assert (set(sites(report)), list(gaps(report))) == ({1, 2, 3}, ["a.tar/link.log"])
    assert "\x1b" not in run("firstfault", "decode", "a.tar", **options).stdout
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("ending", ARCHIVES)
def test_an_archive_that_is_cut_short_gives_what_it_has_and_says_so(tmp_path, ending):
    packed = ARCHIVES[ending](
        RANKS | {"logs/last.log": random.Random(1).randbytes(400_000).hex().encode()}
    )
    append(tmp_path / "a", packed[:-100_000])
    result = attempt("a", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert sites(report) == {7: 1, 20: 3}
    assert "cut short" in gaps(report)["a"] and "cut short" in result.stderr


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGED = {
    "gzip's checksum": lambda: flipped(gzip.compress(FAILED), -6),
    "a tar.gz's checksum": lambda: flipped(gzip.compress(tar({"a.log": FAILED})), -6),
    "a zip's text": lambda: flipped(zipped({"a.log": FAILED}, zipfile.ZIP_STORED), 99),
    "a tar's end": lambda: tar({"a.log": b"step 1\n", "b.log": FAILED})[:1024],
    "a tar's first header": lambda: gzip.compress(flipped(tar({"a.log": b"step 1\n"}), 0)),
    "an unknown packing": lambda: random.Random(1).randbytes(9000),
}


@pytest.mark.parametrize("what", DAMAGED)
def test_damage_is_a_message_and_a_gap(tmp_path, what):
    append(tmp_path / "sent.tgz", DAMAGED[what]())
    result = attempt(tmp_path / "sent.tgz")
    assert "sent.tgz" in result.stderr and gaps(json.loads(result.stdout))


@pytest.mark.parametrize("ending", COMPRESSIONS)
def test_a_file_of_which_nothing_can_be_read_is_an_error(ending):
    result = attempt(input=COMPRESSIONS[ending](FAILED)[:20], text=False)
    assert (result.returncode, result.stdout, b"cut short" in result.stderr) == (1, b"", True)


def test_a_log_that_starts_with_a_hole_is_no_tar():
    assert len(decode(input="\0" * 4096 + assert_line())["asserts"]) == 1


def huge_entry():
    entry = tarfile.TarInfo("a.log")
    entry.size = (4 << 30) + 1
    return entry.tobuf()


TOO_LARGE = {
    "4 GiB": huge_entry,
    "100000 entries": lambda: gzip.compress(tarfile.TarInfo("a.py").tobuf() * 100_001, 1),
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_an_archive_past_a_limit_is_refused(tmp_path, limit):
    append(tmp_path / "a.tar", TOO_LARGE[limit]())
    result = attempt(tmp_path / "a.tar")
    assert (result.returncode, result.stdout, limit in result.stderr) == (1, "", True)
    append(tmp_path / "train.log", assert_line())
    report = decode(tmp_path)
    assert len(report["asserts"]) == 1 and limit in gaps(report)[str(tmp_path / "a.tar")]


def test_archives_nested_too_deep_are_a_gap():
    packed = tar({"a.log": FAILED})
    for _ in range(3):
        packed = tar({"a.tar": packed, "b.log": b"step 1\n"})
    assert "nested" in gaps(decode(input=packed, text=False))["stdin/a.tar/a.tar/a.tar"]


def test_with_no_room_to_unpack_it_says_where(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path / "gone")}
    result = attempt(input=tar(RANKS), text=False, env=env)
    assert (result.returncode, b"gone" in result.stderr, b"TMPDIR" in result.stderr) == (
        1,
        True,
        True,
    )
