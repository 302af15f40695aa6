"""`python -m jaxext bench`."""

import json
import sys

import jax
import pytest
from support import run_python

from jaxext.__main__ import main
from jaxext._tools import device_clock, targets, timing, trials


def test_bench_times_a_users_shape_and_writes_json(tmp_path):
    arguments = [
        "--shape",
        "2,5,300,3",
        "--filter",
        "vjp/complex",
        "--seconds",
        "0.01",
        "--peers",
        "--json",
        tmp_path / "b",
    ]
    assert "[  2/2]" in run_python("-m", "jaxext", "bench", *arguments).stdout
    results = json.loads((tmp_path / "b").read_text())["results"]
    assert [(r["shape"], r["dtype"]) for r in results] == [
        ([2, 5, 300, 3], f"complex{bits}") for bits in (128, 64)
    ]
    assert set(results[0]["seconds"]) == {"jaxext", "jax", "copy"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shape", "1,2"], "four positive sizes"),
        (["--filter", "nothing"], "No case matches"),
        (["--resume"], "needs --json"),
        (["--resume", "--json", __file__], "Cannot resume"),
        (["--json", "/no/such/folder"], "Cannot write"),
    ],
)
def test_bench_refuses_bad_arguments(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["jaxext", "bench", *arguments])
    with pytest.raises(SystemExit) as refusal:
        main()
    assert refusal.value.code and message in f"{refusal.value.code} {capsys.readouterr().err}"


def test_a_slow_peer_is_found_out_by_short_trials():
    def attempt(cost):
        spent = []
        why = trials.why_too_slow(lambda m: spent.append(cost(m)) or cost(m), 2**21, limit=1.0)
        return bool(why), sum(spent)

    for cost in (lambda m: 1e-4 * m, lambda m: 1e-10 * m * m, lambda m: 1e-4 + 1e-12 * m * m):
        refused, spent = attempt(cost)
        assert refused and spent < 1.2
    assert not attempt(lambda m: 1e-4 + 2e-7 * m)[0]
    assert not attempt(lambda m: 0.05)[0]


def test_the_time_limit_holds_for_jax_too():
    arguments = ["--filter", "onebin/vjp/float32", "--limit", "0", "--seconds", "0.001"]
    assert "[jax: too slow" in run_python("-m", "jaxext", "bench", *arguments).stdout


def test_targets_are_met_missed_or_not_measured():
    def result(name, operation, **seconds):
        seconds = {key.replace("_", "-"): value for key, value in seconds.items()}
        case = {"table": "main", "name": name, "operation": operation, "dtype": "complex128"}
        return case | {"seconds": {"jaxext": 1, **seconds}, "skipped": {"jax": "too slow"}}

    results = [
        result("rows64", "gather", copy=0.9, jax_deterministic=0.5),
        result("symm", "scatter-add", jax=1.9, jax_deterministic=3),
        result("jac", "scatter-add", jax_deterministic=1),
    ]
    assert list(targets.verdicts(results)) == [
        "main/rows64/gather/complex128, 0.85x copy: met (0.90x)",
        "main/rows64/gather/complex128, 1.0x jax-deterministic: MISSED (0.50x)",
        "main/symm/scatter-add/complex128, 2.0x jax: MISSED (1.90x)",
        "main/jac/scatter-add/complex128, 2.0x jax: not measured (too slow)",
        "2 of 3 cases are no slower than jax-deterministic",
    ]


def test_every_family_is_timed_and_a_second_run_goes_on(tmp_path):
    def bench(pattern):
        arguments = ["--table", "all", "--shrink", "4000", "--seconds", "0.001", "--resume"]
        command = ["-m", "jaxext", "bench", *arguments, "--json", tmp_path / "b"]
        return run_python(*command, "--filter", pattern).stdout

    assert "[  2/2]" in bench("products/graph")
    assert "[  3/3]" in bench("products/graph|planned/symm/vjp/complex128|windows/particles")
    results = json.loads((tmp_path / "b").read_text())["results"]
    operations = ["matmul", "sampled_dot", "vjp", "spread", "interpolate"]
    assert sorted(result["operation"] for result in results) == sorted(operations)
    assert all("jax" in result["seconds"] and not result["skipped"] for result in results)


def test_the_device_clock_spans_the_work_of_each_call():
    def plane(name, line, *events):
        names = "".join(
            f'event_metadata {{key: {i} value {{id: {i} name: "{event[0]}"}}}}'
            for i, event in enumerate(events, 1)
        )
        listed = "".join(
            f"events {{metadata_id: {i} offset_ps: {start}000000 duration_ps: {length}000000}}"
            for i, (_, start, length) in enumerate(events, 1)
        )
        return f'planes {{name: "{name}" lines {{name: "{line}" {listed}}} {names}}}'

    mark = device_clock.MARK
    host = (
        (mark + "a", 100, 100),
        ("dispatch", 110, 30),
        (mark + "b", 300, 100),
        (mark + "a", 500, 100),
    )
    card = (
        ("sort", 150, 3),
        ("sum", 155, 4),
        ("unmarked", 250, 9),
        ("copy", 350, 2),
        ("sum", 550, 4),
    )
    text = plane("/host:CPU", "python", *host) + plane("/device:GPU:0", "Stream #7(Compute)", *card)
    found = device_clock.seconds_by_name(jax.profiler.ProfileData.from_text_proto(text))
    assert found == {"a": [9e-6, 4e-6], "b": [2e-6]}


def test_the_device_clock_refuses_calls_that_reach_no_gpu():
    with pytest.raises(SystemExit, match=r"no work on a GPU for idle.*--clock host"):
        device_clock.timed(timing.alternate, {"idle": lambda: None}, 0)
