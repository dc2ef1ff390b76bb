"""What must hold of the allocator after any sequence of requests."""

from collections import defaultdict

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from todevice.simulator.hardware.allocator import MIB, Allocator

CAPACITY = 96 * MIB
sizes = st.integers(1, 4096) | st.integers(MIB - 600, MIB + 600) | st.integers(1, 40 * MIB)
steps = st.lists(
    st.tuples(st.sampled_from(["allocate"] * 3 + ["free"] * 2 + ["empty"]), sizes, st.booleans()),
    min_size=10,
    max_size=50,
)


class Owner:
    pass


def check(allocator, owners):
    live = [owner.block for owner in owners]
    assert allocator.allocated == sum(block.size for block in live)
    assert allocator.allocated <= allocator.all.allocated_bytes.peak
    assert allocator.allocated <= allocator.reserved <= CAPACITY
    assert allocator.reserved == sum(
        ledger.reserved_bytes.current for ledger in (allocator.small, allocator.large)
    )
    free = [entry[3] for pool in allocator.pools.values() for entry in pool.free]
    segments = defaultdict(list)
    for block in sorted(live + free, key=lambda block: block.offset):
        segments[block.segment].append(block)
    assert allocator.reserved == sum(block.size for block in live + free)
    for blocks in segments.values():
        end, follows_a_free_block = 0, False
        for block in blocks:
            assert block.offset == end, "blocks overlap or leave a gap"
            assert not (follows_a_free_block and block in free), "free neighbours did not merge"
            end, follows_a_free_block = end + block.size, block in free
        assert end % (2 * MIB) == 0


def currents(allocator):
    ledgers = allocator.all, allocator.small, allocator.large
    return [stat.current for ledger in ledgers for stat in vars(ledger).values()]


def succeeds(function, *args):
    try:
        return function(*args) or True
    except torch.OutOfMemoryError:
        return False


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(steps)
def test_blocks_tile_their_segments_and_the_counters_add_up(steps):
    allocator, live = Allocator(torch.device("cuda:0"), CAPACITY), []
    for action, size, stream in steps:
        if action == "allocate":
            foreseen = succeeds(allocator.require_room, size, int(stream))
            live.append(Owner())
            block = live[-1].block = succeeds(allocator.allocate, size, int(stream), live[-1])
            assert bool(block) == foreseen
            if block:
                assert block.size % 512 == 0
                assert size <= block.size < size + 512 + (MIB if size > MIB else 0)
            else:
                live.pop()
        elif action == "free" and live:
            live.pop(size % len(live))
        elif action == "empty":
            allocator.empty_cache()
        check(allocator, live)
        counters = currents(allocator)
        if stream:  # what follows an interrupt must change nothing that was right
            allocator._mend()
            check(allocator, live)
            assert currents(allocator) == counters
    live.clear()
    allocator.empty_cache()
    assert (allocator.allocated, allocator.reserved) == (0, 0)
