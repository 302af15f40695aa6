"""From counts to a modelled time. Only timings on a card may correct these constants."""

from typing import NamedTuple

# An H100. Rates are for a microsecond.
PROCESSORS = 132
CLOCKS = 1700
INSTRUCTIONS_A_CLOCK = 4
L2_BYTES = 50 * 10**6
L2_RATE = 5e6
MEMORY_RATE = 3e6
LAUNCH_US = 2.0
DEPENDENT_LOAD_US = 0.3
ATOMIC_TURN_US = 0.002  # Atomics on one sector take turns.

# What one processor can hold.
_MOST_WARPS, _MOST_BLOCKS, _REGISTERS, _SHARED_BYTES = 64, 32, 2**16, 228 << 10


class Launch(NamedTuple):
    """csrc/ptx_runner/counter.h defines the counts. A plain copy or fill has no blocks."""

    name: str
    blocks: int = 0
    threads: int = 0
    shared_bytes: int = 0
    instructions: int = 0
    lines: int = 0
    sectors: int = 0
    atomic_sectors: int = 0
    most_atomics: int = 0
    distinct_bytes: int = 0
    reread_bytes: int = 0
    shared_passes: int = 0
    bank_conflicts: int = 0
    barriers: int = 0
    chains: int = 0
    longest_chain: int = 0
    most_instructions: int = 0
    most_accesses: int = 0
    hit_sectors: int = 0
    registers: int = 0  # For each thread, from ptxas.

    def blocks_on_a_processor(self) -> int:
        warps = -(-self.threads // 32)
        warp_registers = 32 * 8 * -(-self.registers // 8)  # They are handed out in eights.
        return min(
            _MOST_BLOCKS,
            _MOST_WARPS // warps,
            _REGISTERS // warp_registers // warps,
            _SHARED_BYTES // (self.shared_bytes + 1024),  # The system takes 1 KiB for a block.
        )

    def bounds(self) -> dict[str, float]:
        """The microseconds that each part of the card needs for its share of the work."""
        memory = {"memory": (self.distinct_bytes + self.reread_bytes) / MEMORY_RATE}
        if not self.blocks:
            return memory
        busy = min(self.blocks, PROCESSORS)
        at_once = min(self.blocks, PROCESSORS * self.blocks_on_a_processor())
        # The heaviest block has one processor, however many are idle.
        instructions = max(self.instructions / busy, self.most_instructions)
        accesses = max((self.lines + self.shared_passes) / busy, self.most_accesses)
        return memory | {
            "issue": instructions / INSTRUCTIONS_A_CLOCK / CLOCKS,
            "L1": accesses / CLOCKS,
            "L2": 32 * (self.sectors - self.hit_sectors + self.atomic_sectors) / L2_RATE,
            "latency": DEPENDENT_LOAD_US * max(self.chains / at_once, self.longest_chain),
            "atomics": ATOMIC_TURN_US * self.most_atomics,
        }

    def microseconds(self) -> float:
        return LAUNCH_US + max(self.bounds().values())


def floor_microseconds(bytes_moved: int) -> float:
    return Launch("floor", distinct_bytes=bytes_moved).microseconds()
