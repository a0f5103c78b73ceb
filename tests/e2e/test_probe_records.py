"""The probe's records: as a GPU printed them, and written from their format into a real failure."""

import base64
import json
import re
import struct
import zlib

import pytest
from harness import ROOT, append, decode, run, wait_for

CAPTURE = (ROOT / "tests/logs/causes/assert.log").read_text()
# For each operator, eager and compiled: what tests/probe/jobs/trials.py planted, and the output.
# Only the first two assert lines of each are kept.
TRIALS = re.findall(
    r"(?ms)^trial (.*?)\n(.*?)^outcome ", (ROOT / "tests/logs/probe/trials.txt").read_text()
)
SENTENCE = "looked up token id 50300 in a table of 50257 rows"
VALUE = "50300 at [3, 117] of an [8, 512] tensor; 1 of 4096 is outside [0, 50257)"
MESSAGE = (
    "looked up token id {} in a table of {} rows: "
    "{} at [3, 117] of an [8, 512] tensor; {} of {} is outside [0, {})"
)
INT64, FATAL = 5, 1


def record(rank=3, message=MESSAGE, values=(50300, 50257, 50300, 1, 4096, 50257), caller=True):
    site = "at `/env/modeling_gpt2.py:569` in `forward` failed `embedding: 0 <= index < rows`"
    site += f" group `firstfault.probe` says `{message}`"
    launch = "at `/job/train.py:88` in `<module>` kernel `embedding` stream `0x0`"
    token, launch_token = zlib.crc32(site.encode()), zlib.crc32(launch.encode()) * caller
    types = sum(INT64 << 4 * i for i in range(len(values)))
    layout = f"<IQ13xBHII{len(values)}q"
    body = struct.pack(layout, types, 1, FATAL, 1, rank + 1, launch_token, *values)
    payload = base64.urlsafe_b64encode(struct.pack("<I", zlib.crc32(body, token)) + body)
    lines = [f"site {token:08x} {site}", *[f"launch {launch_token:08x} {launch}"] * caller]
    lines.append(f"fatal {token:08x} {payload.decode().rstrip('=')}")
    return "".join(f"[CUDA_KERNEL_ASSERT] ff1 {line}\n" for line in lines)


def probed(**options):
    start = CAPTURE.index("/pytorch/aten/")
    return CAPTURE[:start] + record(**options) + CAPTURE[start:]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_record_and_pytorchs_assert_are_one_finding(newline):
    report = decode(input=probed().replace("\n", newline))

    assert report["cause"]["summary"] == f"rank 3 {SENTENCE}"
    assert (report["cause"]["kind"], report["cause"]["ranks"]) == ("DEVICE_ASSERT", [3])
    (finding,) = report["asserts"]
    assert (finding["file"], finding["line"]) == ("/env/modeling_gpt2.py", 569)
    assert finding["probe"] == {
        "says": SENTENCE,
        "value": VALUE,
        "caller": {"file": "/job/train.py", "line": 88, "function": "<module>"},
        "kernel": "IndexKernelUtils.cu:16 in vectorized_gather_kernel",
    }


def test_the_text_has_the_value_and_both_python_lines():
    text = run("firstfault", "decode", input=probed()).stdout

    assert f"  value   {VALUE}\n" in text
    assert "  python  modeling_gpt2.py:569 in forward, from train.py:88\n" in text


def test_a_record_without_context_still_names_its_rank():
    message = "looked up a token id outside its table"
    report = decode(input=probed(message=message, values=(), caller=False))

    assert report["cause"]["summary"] == f"rank 3 {message}"
    assert "value" not in report["asserts"][0]["probe"]


def test_they_raise_one_alert_on_a_shared_console(cluster):
    aggregator = cluster.aggregator()
    cluster.agent(aggregator, cluster.logs)
    append(cluster.logs / "train.log", probed())
    wait_for(lambda: aggregator.job("train").get("victim_ranks"))
    # Alerts go out in order, so a second one for the first job would come before this one.
    append(cluster.logs / "later.log", record(rank=0))
    wait_for(lambda: "later" in [alert["job_id"] for alert in cluster.webhook.alerts()])

    assert [alert["rank"] for alert in cluster.webhook.alerts() if alert["job_id"] == "train"] == [
        3
    ]


@pytest.mark.parametrize("facts, log", TRIALS, ids=[json.loads(f)["call"] for f, _ in TRIALS])
def test_each_operator_gives_what_was_planted_and_its_own_advice(facts, log):
    trial = json.loads(facts)
    (finding,) = decode(input=log)["asserts"]

    value, position = trial["planted"], trial["first"]
    if value == "zeros":
        value, position = 0, [*position[:-1], ":"]
    shown, _, where = finding["probe"]["value"].partition(" at ")
    assert str(float(shown)) == str(float(value))
    assert where.startswith(f"[{', '.join(map(str, position))}] of ")
    assert finding["file"].endswith("/calls.py") and finding["probe"]["kernel"]
    advice = {"embedding": "tokenizer", "nll_loss": "labels' range", "multinomial": "NaN logits"}
    operator = finding["condition"].partition(":")[0]
    assert advice.get(operator, "") in finding["advice"]
    assert "torch.compile" not in finding["advice"] and "was sampling" not in finding["advice"]


NAN = 'FIRSTFAULT_RECORD {"v":1,"kind":"nan","rank":2,"step":6,"phase":"weights","layer":"h.2"}\n'


@pytest.mark.parametrize(
    "old, new",
    [('"v":1', '"v":2'), ('"nan"', '"later"'), ("6", '"six"'), ("weights", "x"), ('"}', "")],
)
def test_a_typed_record_that_is_damaged_or_unknown_is_passed_over(tmp_path, old, new):
    (tmp_path / "log").write_text(NAN.replace(old, new))
    report = decode(tmp_path / "log")
    assert (report["outcome"], report.get("concerns", [])) == ("NO_FAILURE_SEEN", [])


def test_the_reader_too_can_hide_a_nans_layer(tmp_path):
    (tmp_path / "log").write_text(NAN)
    assert decode(tmp_path / "log")["concerns"][0]["summary"].endswith("in the weights of h.2")
    assert "h.2" not in json.dumps(decode(tmp_path / "log", "--no-context"))


def test_a_hang_that_follows_a_stall_says_who_is_waited_for():
    log = (ROOT / "tests/logs/probe/stall-loader.log").read_text()
    report = decode(input=log + "[firstfault] no output for 600 s\n")
    assert report["cause"]["summary"].endswith("the others wait for rank 2")
    assert report["next_step"].startswith("look at the line where rank 2 stood still")


def test_a_slow_rank_that_may_only_be_waiting_says_so():
    lines = (ROOT / "tests/logs/probe/slow-partner.log").read_text().splitlines(keepends=True)
    (concern,) = decode(input="".join(it for it in lines if '"loading"' not in it))["concerns"]
    assert concern["summary"].startswith(
        "rank 3 spends 113 ms a step computing, or waiting for a rank in its group, where"
    )
