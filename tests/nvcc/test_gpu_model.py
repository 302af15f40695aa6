"""The cost model, on kernels whose counts can be worked out by hand."""

import numpy as np
import pytest
from gpu_model import calls, cost, runner
from gpu_model.cost import Launch

AROUND = 6  # The instructions of `count`'s own, for each warp.


def count(body, blocks=1, threads=32, step=4, **options):
    """In `body`, %r0 is the thread's number, and %rd1 is that many steps into some zeros."""
    ptx = f""".entry by_hand(.param .u64 array) {{
        .reg .pred %p<1>; .reg .b32 %r<6>; .reg .b64 %rd<3>; .shared .align 16 .b8 tile[4096];
        mov.u32 %r0, %tid.x; mad.lo.s32 %r1, %r0, {step}, tile; ld.param.u64 %rd0, [array];
        mul.wide.u32 %rd1, %r0, {step}; add.s64 %rd1, %rd0, %rd1; {body} ret; }}"""
    with runner.recording({"by_hand": 32}, **options) as launches:
        runner.launch(ptx, "by_hand", blocks, threads, [runner.allocate(1 << 18)])
    return launches[0]


LOAD = "ld.global.u32 %r2, [%rd1];"
FOLLOW = LOAD + "cvt.u64.u32 %rd2, %r2; add.s64 %rd1, %rd1, %rd2;"


@pytest.mark.parametrize(
    ("step", "lines", "sectors"), [(0, 1, 1), (4, 1, 4), (16, 4, 16), (256, 32, 32)]
)
def test_lines_and_sectors_of_a_warps_load(step, lines, sectors):
    found = count(LOAD, step=step)
    assert (found.lines, found.sectors, found.distinct_bytes) == (lines, sectors, 32 * sectors)


def test_blocks_that_read_the_same_bytes():
    found = count(LOAD, blocks=3, threads=64)
    assert (found.instructions, found.most_instructions) == (6 * (AROUND + 1), 2 * (AROUND + 1))
    assert (found.sectors, found.distinct_bytes, found.reread_bytes) == (24, 256, 0)
    assert count(LOAD, blocks=3, threads=64, cache_bytes=64).reread_bytes == 512


@pytest.mark.parametrize(("step", "hits"), [(4, 2 * 8), (2048, 0)])
def test_a_small_array_is_read_from_l1_after_its_first_time(step, hits):
    found = count(LOAD, blocks=3, threads=64, step=step)
    assert found.hit_sectors == hits
    assert count("st.global.u32 [%rd1], %r0;", blocks=3, threads=64).hit_sectors == 0


def test_a_warp_issues_both_sides_of_a_branch():
    body = "setp.lt.u32 %p0, %r0, 8; @%p0 bra $a; mov.u32 %r2, 1; bra $b; $a: mov.u32 %r2, 2; $b:"
    assert count(body, threads=64).instructions == 2 * AROUND + 5 + 4


@pytest.mark.parametrize(
    ("access", "step", "passes", "conflicts"),
    [
        ("ld.shared.u32 %r2, [%r1];", 4, 1, 0),
        ("ld.shared.u32 %r2, [%r1];", 0, 1, 0),
        ("ld.shared.u32 %r2, [%r1];", 8, 2, 1),
        ("st.shared.u32 [%r1], %r0;", 128, 32, 31),
        ("ld.shared.v4.u32 {%r2, %r3, %r4, %r5}, [%r1];", 16, 4, 0),
        ("atom.shared.add.u32 %r2, [%r1], 1;", 0, 32, 31),
    ],
)
def test_shared_memory(access, step, passes, conflicts):
    found = count(access, step=step)
    assert (found.shared_passes, found.bank_conflicts) == (passes, conflicts)


@pytest.mark.parametrize(
    ("body", "chain", "barriers"),
    [
        (3 * (LOAD + "add.s32 %r3, %r3, %r2;"), 1, 0),
        (3 * FOLLOW, 3, 0),
        (2 * (LOAD + "st.shared.u32 [%r1], %r2; bar.sync 0;"), 2, 2),
        (LOAD + "setp.ne.u32 %p0, %r2, 0; @%p0 bra $end;" + FOLLOW + "$end:", 2, 0),
        (
            f"mov.u32 %r4, 5; $again: {LOAD} add.s32 %r3, %r3, %r2; sub.s32 %r4, %r4, 1;"
            "setp.ne.u32 %p0, %r4, 0; @%p0 bra $again;",
            5,
            0,
        ),
    ],
)
def test_chains_of_dependent_loads_are_a_threads_and_not_the_sum_of_the_warps(
    body, chain, barriers
):
    found = count(body, blocks=2, threads=128)
    assert (found.longest_chain, found.chains, found.barriers) == (chain, 2 * chain, 2 * barriers)


@pytest.mark.parametrize(("step", "sectors", "busiest"), [(4, 4, 1), (0, 32, 32)])
def test_atomics_on_one_address_take_turns(step, sectors, busiest):
    found = count("atom.global.add.u32 %r2, [%rd1], 1;", blocks=2, step=step)
    assert (found.atomic_sectors, found.most_atomics) == (2 * sectors, 2 * busiest)


@pytest.mark.parametrize(
    ("counts", "microseconds"),
    [
        ({"instructions": 132 * 4 * 1700 * 10}, 12),
        ({"instructions": 2 * 4 * 1700 * 10, "blocks": 2}, 12),
        ({"most_instructions": 4 * 1700 * 10}, 12),
        ({"lines": 132 * 1700 * 3, "shared_passes": 132 * 1700}, 6),
        ({"sectors": 5 * 10**6, "distinct_bytes": 3 * 10**6}, 34),
        ({"sectors": 5 * 10**6, "hit_sectors": 25 * 10**5}, 18),
        ({"distinct_bytes": 3 * 10**6, "reread_bytes": 6 * 10**6}, 5),
        ({"longest_chain": 10}, 5),
        ({"chains": 132 * 8 * 10}, 5),
        ({"chains": 132 * 8 * 10, "registers": 128}, 14),
        ({"chains": 132 * 8 * 10, "shared_bytes": 48 << 10}, 8),
        ({"most_atomics": 1000}, 4),
    ],
)
def test_the_largest_bound_gives_the_time(counts, microseconds):
    launch = Launch("", blocks=10**4, threads=256, registers=32)._replace(**counts)
    assert launch.microseconds() == pytest.approx(microseconds)


def test_a_gather_of_whole_rows_moves_just_the_bytes_of_its_floor():
    (case,) = calls.chosen(["main/jac/gather/float32"])
    operand, indices, _ = arrays = case.arrays()
    (launch,), result = calls.run(case, arrays)
    np.testing.assert_array_equal(result, operand[:, indices])
    assert launch.distinct_bytes == operand.nbytes + indices.nbytes + result.nbytes
    assert launch.microseconds() == cost.floor_microseconds(case.bytes_moved())


def test_the_floor_leaves_out_rows_that_no_index_names():
    (case,) = calls.chosen(["main/rows64/gather/float32"])
    arrays = case.arrays()
    (launch,), _ = calls.run(case, arrays)
    assert launch.distinct_bytes == case.bytes_needed(*arrays) < case.bytes_moved()


def test_an_unknown_name_is_refused():
    with pytest.raises(SystemExit, match="No workload is named sym"):
        calls.chosen(["symm", "sym"])
