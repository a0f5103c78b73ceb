"""What `firstfault decode` makes of each dialect and wrapper. A new one is a new row."""

import gzip
import json
import random
import textwrap

import pytest
from harness import CAPTURES, DEVICE_ERROR, ROOT, assert_line, decode, run

AT = "block: [1,0,0], thread: [2,0,0]"
SITE = {"file": "/src/k.cu", "line": 7, "condition": "i < n"}
LINE = assert_line()

DIALECTS = {
    "signature": (
        f"k.cu:7: void f(T<a, b>) [with T = int; bool v = false]: {AT} Assertion `x` failed.",
        {"file": "k.cu", "function": "void f(T<a, b>) [with T = int; bool v = false]"},
    ),
    "windows": (
        f"C:\\Program Files\\x/k.cu:7: {AT} Assertion `x` failed.",
        {"file": "C:\\Program Files\\x/k.cu", "function": None, "line": 7},
    ),
    "space in path": (
        f"/home/a b/k.cu:7: f: {AT} Assertion `x` failed.",
        {"file": "/home/a b/k.cu"},
    ),
    "kokkos": (f":0: : {AT} Assertion `` failed.", {"file": "", "line": 0, "condition": ""}),
    "frozen": (
        f"<frozen importlib._bootstrap>:88: call: {AT} Assertion `x` failed.",
        {"file": "<frozen importlib._bootstrap>", "line": 88},
    ),
    "two-line condition": (
        f"Taichi JIT:0: f: {AT} Assertion `no room.\nAsk for more` failed.",
        {"file": "Taichi JIT", "condition": "no room.\nAsk for more"},
    ),
    "backticks": (f"k.cu:7: f: {AT} Assertion `a `b` c` failed.", {"condition": "a `b` c"}),
    "printf": (
        f"[CUDA_KERNEL_ASSERT] k.cu:7: f: {AT}: Assertion failed: `n == m`: got `3`: no",
        {"function": "f", "condition": "n == m", "message": "got `3`: no", "threads": 1},
    ),
    "printf, coordinates last": (
        f"[CUDA_KERNEL_ASSERT] k.cu:31: Assertion failed: `n == m`: {AT} got 3",
        {"file": "k.cu", "line": 31, "condition": "n == m", "message": "got 3", "threads": 1},
    ),
    "printf, no function": (
        f"[CUDA_KERNEL_ASSERT] k.cu:25, {AT}: Assertion failed: `n == m`: got 3",
        {"file": "k.cu", "line": 25, "condition": "n == m", "message": "got 3", "threads": 1},
    ),
    "printf garbled by %": (
        f"[CUDA_KERNEL_ASSERT] k.cu:7: f: {AT}: Assertion failed: `n  12== 0`: odd\n"
        f"k.cu:7: f: {AT} Assertion `n % d == 0` failed.",
        {"condition": "n % d == 0", "message": "odd", "threads": 1, "lines": 2},
    ),
    "assertion report": (
        "1 CUDA device-side assertion failures were found on GPU #0!\nAssertion failure 0\n"
        "  GPU assertion failure message = a < b\n  File containing assertion = k.cu:5\n"
        "  Device function containing assertion = f\n"
        "  Thread ID that failed assertion = [1,0,0]\n  Block ID that failed assertion = [2,0,0]\n"
        "  File containing kernel launch = go.cu:9\n  Function containing kernel launch = go\n"
        "  Name of kernel launched that led to failure = f\n  Device that launched kernel = 0\n"
        "  Stream kernel was launched on = 4\n  Backtrace of kernel launch site = ",
        {
            "file": "k.cu",
            "condition": "a < b",
            "block": "2,0,0",
            "launch": {"file": "go.cu", "line": 9, "function": "go", "kernel": "f", "stream": "4"},
        },
    ),
    "rocm": (
        "k.hip:7: f: Device-side assertion `c != 'a'' failed.",
        {"file": "k.hip", "condition": "c != 'a'", "threads": None},
    ),
    "xpu": (
        "AssertHandler::printMessage\n"
        "k.py:7: f: global id: [9,0,0], local id: [1,0,0] Assertion `ok` failed.",
        {"file": "k.py", "condition": "ok", "threads": 1},
    ),
    "paddle": (
        "Error: k.cu:7 Assertion `id < N` failed. Got 9.",
        {"file": "k.cu", "condition": "id < N", "message": "Got 9."},
    ),
    "deepep": ("Assertion failed: k.cu:7, condition: n > 0   ", {"line": 7, "condition": "n > 0"}),
    "transformer engine": (
        "k.cuh:7 in function f (thread (2,0,0), block (1,0,0)): Needs SM 10.\n"
        f"k.cuh:7: void f(): {AT} Assertion `0` failed.",
        {"condition": "0", "message": "Needs SM 10.", "threads": 1},
    ),
    "llama.cpp": (
        "k.cu:7: ERROR: CUDA kernel mul has no device code compatible with CUDA arch 520.",
        {"file": "k.cu", "function": "mul", "condition": None},
    ),
    "after a progress bar": ("\r 9%|# | 1/9 [00:01<00:09, 1.0it/s, l=[2]]" + LINE, SITE),
    "glued to a number": ("loss=2.31" + LINE, SITE),
    "glued to a count": ("Epoch 1/10" + LINE, SITE),
    "glued to dots": ("Generating..." + LINE, SITE),
    "glued to a word": ("Hello world" + assert_line(file="/opt/k.cu"), {"file": "/opt/k.cu"}),
    "glued to a path, then whole": ("saved to /out" + LINE + LINE, SITE),
    "glued to a value": ("loss: 0.53" + LINE + LINE, SITE | {"host": None, "lines": 2}),
    "glued to kokkos": (f"step 5:0: : {AT} Assertion `x` failed.", {"file": ""}),
    "no-break spaces": (LINE.replace(" ", "\xa0"), SITE),
    "no-break spaces in a printf line": (
        f"[CUDA_KERNEL_ASSERT] /src/k.cu:7: f: {AT}: Assertion failed: `i < n`: got 3".replace(
            " ", "\xa0"
        ),
        SITE | {"message": "got 3"},
    ),
    "glued, then whole": ("hello" + LINE + assert_line(1), SITE | {"threads": 2}),
}

PREFIXES = {
    "[default2]:": {"local_rank": 2},
    "[trainers12]:": {"local_rank": 12},
    "[rank3]:": {"local_rank": 3},
    "  7: ": {"process": "task 7"},
    "P1 7: ": {"process": "task P1 7"},
    "07: [default1]:": {"local_rank": 1, "process": "task 07 default1"},
    "[1,3]<stderr>:": {"rank": 3},
    "[3]<stdout>:": {"rank": 3},
    "Tue Mar  4 10:00:01 2025[0]<stderr>:": {"rank": 0},
    "[1,mpirank:10,algo-2]<stderr>:": {"rank": 10, "host": "algo-2"},
    "[3] ": {"rank": 3},
    "worker-1: ": {"host": "worker-1"},
    "master: ": {"host": "master"},
    "gpu_node_1: ": {"host": "gpu_node_1"},
    "(Driver pid=1) (Learner pid=41, ip=192.0.2.11) ": {"host": "192.0.2.11"},
    "192.0.2.10: [default0]:": {"host": "192.0.2.10", "local_rank": 0},
    "\x1b[36m(Trainer pid=41, ip=192.0.2.11)\x1b[0m ": {"host": "192.0.2.11"},
    "(worker1, rank=1, pid=42, ip=192.0.2.11) ": {"host": "192.0.2.11"},
    "[pod/a-0/c] 2025-03-04T10:00:00.1Z [default1]:": {"local_rank": 1},
    "2025-03-04T10:00:00.1+08:00 stderr F [default1]:": {"local_rank": 1},
    "01:13:14 2: ": {},
    "[trainer|11|3]: ": {"process": "trainer|11|3"},
}

ERRORS = {
    "RuntimeError: cuda runtime error (59) : device-side assert triggered": "DEVICE_ASSERT",
    "n1:4:5 [1] a.h:1 NCCL WARN Cuda failure 710 'device-side assert triggered'": "DEVICE_ASSERT",
    "cudaDeviceSynchronize() error( cudaErrorAssert)": "DEVICE_ASSERT",
    "AssertHandler::printMessage": "DEVICE_ASSERT",
    "3,0,0] Assertion `i < n` failed.": "DEVICE_ASSERT",
    "/src/k.cu:7: f: block: [0,0,0], thread: [1,0,0] Assertion `i <": "DEVICE_ASSERT",
    "[CUDA_KERNEL_ASSERT] ff9 fatal AAAA": "DEVICE_ASSERT",
    "RuntimeError: CUDA error: an illegal memory access was encountered": "GPU_FAULT",
    "RuntimeError: CUDA error: uncorrectable ECC error encountered": "GPU_FAULT",
    "Memory access fault by GPU node-2 (Agent handle: 0x1) on address 0x0.": "GPU_FAULT",
    "DeepEP timeout for dispatch senders, rank 1, responsible_channel = 3": "GPU_FAULT",
    "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL()": "COLLECTIVE_TIMEOUT",
    "ncclRemoteError: A call failed possibly due to a network error": "PEER_LOST",
}

LOOK_ALIKES = [
    "prog: a.c:3: f: Assertion `x' failed.",
    "RuntimeError: Failed: Assertion error a.cu:17 'n > 0'",
    "[TensorRT-LLM][ERROR] Assertion failed: n > 0 (a.cpp:160)",
    "Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",
    "Search for `cudaErrorAssert' in https://docs.nvidia.com/ for more information.",
    '    if "CUDA error: device-side assert triggered" in str(e):',
    '  9 | printf("[CUDA_KERNEL_ASSERT] %s:%d: block: [%d,%d,%d], thread: [%d,%d,%d]");',
    "k.cu:12: block: [0,0,0], thread: [1,0,0] sum=3",
    "the command `make` failed.",
    f"2025-03-04T10:00:00.1Z warning: alert {'0' * 32}: job 7: rank 1 failed: {DEVICE_ERROR}",
    'hint: if you see "CUDA error: device-side assert triggered", check your labels',
    '  self.assertIn("CUDA error: device-side assert triggered", output)',
    "cuda check: uncorrectable ECC error count 0",
    "WARNING: download failed: Connection reset by peer",
    "RuntimeError: CUDA error: out of memory",
]


def decode_text(text, *flags):
    return decode(*flags, input=text if isinstance(text, bytes) else text.encode(), text=False)


def only(report, expected):
    [finding] = report["asserts"]
    assert {key: finding.get(key) for key in expected} == expected
    return finding


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("prefix", ["", " 3: [default1]:"])
def test_dialect(name, prefix):
    text, expected = DIALECTS[name]
    report = decode_text("".join(f"{prefix}{line}\n" for line in text.rstrip("\n").split("\n")))
    only(report, expected)
    assert report["torn_lines"] == 0


@pytest.mark.parametrize("prefix", PREFIXES)
def test_prefix(prefix):
    report = decode_text(f"{prefix}step 5\n{prefix}{LINE}{prefix}{DEVICE_ERROR}")
    identity = {"rank": None, "local_rank": None, "host": None} | PREFIXES[prefix]
    finding = only(report, SITE | identity)
    assert [error.get("process") for error in report["errors"]] == [finding.get("process")]


@pytest.mark.parametrize("label", ["192.0.2.10: ", "node7: ", "(Loader pid=4, ip=192.0.2.10) "])
def test_what_a_rank_prints_behind_its_tag_names_no_host(label):
    [error] = decode_text(f"[rank5]: {label}{DEVICE_ERROR}")["errors"]
    assert (error["rank"], error.get("host")) == (5, None)


@pytest.mark.parametrize("line", ERRORS)
def test_host_error(line):
    report = decode_text(line + "\n")
    assert ([e["kind"] for e in report["errors"]], report["asserts"]) == ([ERRORS[line]], [])


@pytest.mark.parametrize("line", LOOK_ALIKES)
def test_look_alike(line):
    report = decode_text(line + "\n")
    assert report["asserts"] + report["errors"] + report["warnings"] == []


def test_fbgemm_bounds_check_only_warns():
    line = "EmbeddingBoundsCheck (VBE false): (at least one) Out of bounds access for batch: {}\n"
    report = decode_text("".join(line.format(batch) for batch in range(9)))
    [warning] = report["warnings"]
    assert (warning["lines"], len(warning["later_messages"]), report["asserts"]) == (9, 3, [])


@pytest.mark.parametrize("cut", range(1, len(LINE) - 1, 3))
def test_a_line_cut_anywhere_is_joined(cut):
    head, tail = LINE[:cut], LINE[cut:]
    time = "2025-03-04T10:00:00.1Z"

    def docker(text, stream):
        return json.dumps({"log": text, "stream": stream, "time": time}, separators=(",", ":"))

    for text in [
        f"{time} stderr P {head}\n{time} stdout F step 5\n{time} stderr F {tail}",
        "\n".join([docker(head, "stderr"), docker("step\n", "stdout"), docker(tail, "stderr")]),
        f"[default1]:{head}[default1]:{tail}",
        f"[1,2]<stderr>:{head}[1,2]<stderr>:{tail}",
    ]:
        only(decode_text(text), SITE | {"lines": 1})


def test_a_line_that_another_rank_interrupts_is_joined():
    text = f"[default1]:{LINE[:50]}[default2]:step 5\n[default1]:{LINE[50:]}"
    only(decode_text(text), SITE | {"local_rank": 1})


@pytest.mark.parametrize("length", [900, 960, 985, 1000, 1500, 2500])
def test_a_line_that_srun_splits_is_joined(length):
    function = "void f(" + "int, " * (length // 5) + "int)"
    line = LINE.replace("kernel", function).rstrip("\n")
    text = "".join(f"3: {line[at : at + 1024]}\n4: x\n" for at in range(0, len(line), 1024))
    only(decode_text(text), SITE | {"function": function})


@pytest.mark.parametrize("width", [50, 60, 72])
def test_a_line_that_a_terminal_wraps_is_one_site(width):
    lines = [assert_line(thread).rstrip("\n") for thread in (1, 10, 100)]
    wrapped = [textwrap.wrap(line, width, drop_whitespace=False) for line in lines]
    wrapped += [[line[at : at + width] for at in range(0, len(line), width)] for line in lines]
    finding = only(decode_text("".join(p + "\n" for w in wrapped for p in w)), {"threads": 3})
    assert finding["file"] == "/src/k.cu"


@pytest.mark.parametrize("padding", ["", "    "])
@pytest.mark.parametrize("width", [60, 72, 80, 100, 112, 160, 170, 186])
def test_a_long_path_and_condition_survive_wrapping(width, padding):
    site = {"file": "/opt/conda/" + "pytorch_17/work/" * 4 + "Indexing.cu", "condition": "a" * 50}
    line = assert_line(**site).rstrip("\n")
    pieces = [line[at : at + width] for at in range(0, len(line), width)]
    only(decode_text("".join(f"{piece}{padding}\n" for piece in pieces)), site)


def test_a_torn_line_is_counted_and_invents_no_site():
    fused = "k.cuk.cu:77: ff: block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed.\n"
    report = decode_text(LINE + fused + LINE[40:])
    only(report, SITE)
    assert (report["torn_lines"], report["errors"]) == (2, [])


SAVED_AS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
    "colour": lambda text: b"".join(b"\x1b[31m%s\x1b[0m\n" % x for x in text.split(b"\n")),
    "blank lines": lambda text: text.replace(b"\n", b"\n\n"),
    "binary banner": lambda text: random.Random(1).randbytes(99999) + b"\n" + text,
    "gzip": gzip.compress,
    "utf-16": lambda text: text.decode().encode("utf-16"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_how_a_log_was_saved_changes_nothing(form):
    def essence(report):
        keys = ["file", "line", "condition", "message", "threads", "lines", "rank", "frame"]
        return [[a.get(key) for key in keys] for a in report["asserts"]], report["victim_ranks"]

    text = (CAPTURES / "torchrun-tee.log").read_bytes()
    assert essence(decode_text(SAVED_AS[form](text))) == essence(decode_text(text))


def test_invalid_utf8_and_escapes_stay_text():
    text = assert_line(condition="a @ b").encode().replace(b"@", b"\xff\x07\xc2\x9b\x1b]0;x\x07")
    only(decode_text(text), {"condition": "a \ufffd\x07\x9b b"})
    shown = run("firstfault", "decode", input=text, text=False).stdout.decode()
    assert "a \ufffd\\u0007\\u009b b" in shown


def test_a_site_adds_its_own_dialect_and_prefix(tmp_path):
    config = tmp_path / "firstfault.toml"
    config.write_bytes(
        b"\xef\xbb\xbf# ours\r\n\r\nline-prefix = '<${hostname}/${rank}> '\r\n[decode]\r\n"
        b"dialect = ['KCHECK (?P<file>\\S+)@(?P<line>\\d+), (?P<condition>.*)']\r\n"
    )
    report = decode_text("<n7/12> KCHECK a.cu@3, x > 0\n" * 3, "--config", config)
    only(report, {"file": "a.cu", "line": 3, "condition": "x > 0", "rank": 12, "lines": 3})
    only(decode_text("x\n9!a\n", "--dialect", r"(?P<line>\d)!(?P<file>\w)"), {"file": "a"})


@pytest.mark.parametrize("pattern", [r"\[rank0\] BAD ", r"\[rank\d+\] \w+ "])
def test_a_custom_dialect_may_begin_like_a_rank_prefix(pattern):
    report = decode_text("[rank0] BAD x > 0\n" * 3, "--dialect", pattern + "(?P<condition>.*)")
    only(report, {"condition": "x > 0", "lines": 3})


def is_as_wanted(found, wanted):
    """A null in `wanted` means that the field must be absent."""
    least = wanted.get("min_threads", 0)
    fields = {key: value for key, value in wanted.items() if key != "min_threads"}
    return found.get("threads", 0) >= least and all(found.get(k) == v for k, v in fields.items())


@pytest.mark.parametrize(
    "case", sorted((ROOT / "tests/logs").glob("*/*.json")), ids=lambda p: p.stem
)
def test_real_output(case):
    log = case.with_suffix(".log") if case.with_suffix(".log").exists() else case.with_suffix("")
    expected, report = json.loads(case.read_text()), decode(log)
    assert len(report["asserts"]) == len(expected.get("asserts", [None]))
    for wanted in expected.get("asserts", []):
        assert any(is_as_wanted(found, wanted) for found in report["asserts"]), wanted
    if "cause" in expected:
        cause, wanted = report.get("cause"), expected["cause"]
        assert (cause is None) == (wanted is None)
        assert cause is None or cause["kind"] in wanted["kind"]
        assert cause is None or cause["ranks"] == wanted.get("ranks", cause["ranks"])
    for key in {"failed_ranks", "victim_ranks"} & expected.keys():
        assert report[key] == expected[key]
    if "concerns" in expected:
        found = {it["kind"]: it.get("ranks", []) for it in report.get("concerns", [])}
        assert found == expected["concerns"]
    if "shows" in expected:
        shown = run("firstfault", "decode", log).stdout
        for text in expected["shows"]:
            assert text in shown
    if case.stem.startswith("torch-"):
        assert report["asserts"][0]["meaning"]


def test_device_records_carry_typed_values_even_with_no_site_line():
    lines = (ROOT / "tests/logs/device-library/torchrun-shared.log").read_text().splitlines(True)
    values = [{"type": "int64", "text": "1234"}, {"type": "int64", "text": "1000"}]
    expected = {"rank": 1, "values": values, "line": 17}
    only(decode_text("".join(lines)), expected)
    only(decode_text("".join(x for x in lines if " ff1 site " not in x)), expected)
