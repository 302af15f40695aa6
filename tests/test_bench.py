"""`python -m jaxext bench`."""

import json
import sys
from types import SimpleNamespace

import pytest
from support import run_python, run_script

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


@pytest.mark.parametrize(
    ("work", "waits", "expected"), [(7, False, 7), (30_000, False, 30_000), (7, True, 107)]
)
def test_the_device_clock_leaves_out_dispatch(work, waits, expected, monkeypatch):
    """On a simulated card, in microseconds. Each dispatch takes 100."""
    now = idle_from = 0

    def queue(length):
        nonlocal now, idle_from
        now += 100
        idle_from = max(now, idle_from) + length
        now = idle_from if waits else now
        return idle_from

    def wait_until(end):
        nonlocal now
        now = max(now, end)

    monkeypatch.setattr(device_clock, "perf_counter", lambda: now / 1e6)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: now / 1e6))
    card = device_clock.Queue(lambda end: lambda: wait_until(end), lambda: queue(10_000))
    seconds = device_clock.seconds_of(device_clock.Call(lambda: queue(work), card))
    assert seconds == pytest.approx(expected / 1e6)


def test_every_peer_runs_under_the_device_clock(tmp_path):
    script = """
        import sys
        from jaxext.__main__ import main
        from jaxext._tools import peers
        peers.HOLD_SIDE = 64
        sys.argv[1:] = ["bench", "--clock", "device", "--seconds", "0.001", *sys.argv[1:]]
        main()
        assert peers._hold_matrix.cache_info().hits
    """
    run_script(script, "--filter", "tiny/vjp/float32", "--json", tmp_path / "b")
    (result,) = json.loads((tmp_path / "b").read_text())["results"]
    assert result["clock"] == "device" and {"jaxext", "jax", "copy"} <= set(result["seconds"])
