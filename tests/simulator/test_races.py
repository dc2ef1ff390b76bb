"""Each racing program is tried again with each cure, after which it must be silent."""

import contextlib
import io
import textwrap
import time
import warnings

import pytest
import torch
from torch import nn

import todevice
from todevice import check

SETUP = """
x = torch.ones(8, device="cuda")
pinned = torch.ones(8).pin_memory()
torch.cuda.synchronize()
"""
CPU_WAITS = [
    "torch.cuda.synchronize()",
    "torch.cuda.current_stream().synchronize()",
    "torch.cuda.current_stream().record_event().synchronize()",
    "e = torch.cuda.current_stream().record_event()\nwhile not e.query(): pass",
    "while not torch.cuda.current_stream().query(): pass",
    "x.sum().item()",
    "x.cpu()",
    "x.nonzero()",
]
NO_WAITS = [
    "pass",
    "time.sleep(0.01)",
    "torch.cuda.Stream().synchronize()",
    "torch.cuda.synchronize(1)",
    "torch.cuda.current_stream().record_event().query()",
]
DOWNLOAD = 'y = x.to("cpu", non_blocking=True)'
UPLOAD = "y = pinned.cuda(non_blocking=True)"
CPU_RACES = [
    *((DOWNLOAD, read) for read in ("y + 1", "y[0].item()", "y.tolist()", "y.numpy()", "repr(y)")),
    (DOWNLOAD, "torch.save(y, io.BytesIO())"),
    (DOWNLOAD, "torch.cat([y, y])"),
    (DOWNLOAD, "torch.tensor([y[0]])"),
    (DOWNLOAD, "y.double()"),
    ("pinned.copy_(x, non_blocking=True)", "pinned.sum()"),
    ('net = nn.Linear(2, 2).cuda().to("cpu", non_blocking=True)', "net(torch.ones(2))"),
    (UPLOAD, "pinned.zero_()"),
    (UPLOAD, "pinned[2:4] = 5"),
    (UPLOAD, "pinned.copy_(torch.zeros(8))"),
    (UPLOAD, "pinned.numpy()[:] = 3; torch.cuda.synchronize()"),
    ("x.copy_(pinned, non_blocking=True)", "torch.rand(8, out=pinned)"),
]


def races(*lines):
    names = {"torch": torch, "nn": nn, "io": io, "time": time}
    with todevice.simulate(gpus=2), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(SETUP, names)
        exec(compile("\n".join(map(textwrap.dedent, lines)), "program", "exec"), names)
    return [str(each.message) for each in caught if each.category is todevice.RaceWarning]


@pytest.mark.parametrize(("first", "second"), CPU_RACES)
def test_the_cpu_races_with_a_copy_until_it_waits(first, second):
    for between in NO_WAITS:
        message = races(first, between, second)[0]
        assert "First:   line 1" in message and "Then:    line 3" in message
        assert "torch.cuda.synchronize()" in message
    for between in CPU_WAITS:
        assert races(first, between, second) == []


@pytest.mark.parametrize("made_first", [True, False])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y = x + 1", "y * 2"),
        ("x.add_(1)", "x.tolist()"),
        ("x.sum()", "x.zero_()"),
        ("x.add_(1)", "x[:2].cpu()"),
        (UPLOAD, "y.sum()"),
    ],
)
def test_streams_race_until_one_follows_the_other(first, second, made_first):
    make = "side = torch.cuda.Stream()"
    start, end = [make, first] if made_first else [first, make], f"with side: {second}"
    (message,) = races(*start, end)
    assert "wait_stream" in message and f"First:   line {1 + made_first}" in message
    assert races(*start, "torch.cuda.current_stream().wait_stream(side)", end)  # the wrong way
    for cure in (
        "side.wait_stream(torch.cuda.current_stream())",
        "side.wait_event(torch.cuda.current_stream().record_event())",
        "via = torch.cuda.Stream(); via.wait_stream(torch.cuda.current_stream()); "
        "side.wait_stream(via)",
        "torch.cuda.synchronize()",
    ):
        assert races(*start, cure, end) == []


def test_an_event_covers_only_what_came_before_it():
    assert races("e = torch.cuda.Event(); e.record()", DOWNLOAD, "e.synchronize()", "y + 1")


RIGHT = {
    "asks only for the shape": f"{DOWNLOAD}; y.shape, y.device, y.view(2, 4), torch.zeros_like(y)",
    "reads what is being uploaded": f"{UPLOAD}; pinned.sum()",
    "reuses pageable memory": "c = torch.ones(8); c.cuda(non_blocking=True); c.zero_()",
    "downloads to pageable memory": "assert torch.zeros(8).copy_(x, non_blocking=True).sum() == 8",
    "sends a download back": f"{DOWNLOAD}; assert y.cuda(non_blocking=True).sum() == 8",
    "fills the other half": "pinned[:4].cuda(non_blocking=True); pinned[4:] = 2",
    "two streams read": "x + 1\nwith torch.cuda.Stream(): x + 2",
    "two streams write apart": "s = torch.cuda.Stream(); x[::2] += 1\nwith s: x[1::2] += 1",
    "moves between GPUs": "torch.cuda.Stream(); ((x + 1).to(1) * 2).to(0).sum().item()",
    "DataParallel": """
        net = nn.DataParallel(nn.Linear(8, 8).cuda())
        optimizer = torch.optim.SGD(net.parameters(), 0.1)
        for _ in range(2):
            net(torch.ones(4, 8).pin_memory()).sum().backward()
            optimizer.step()
    """,
    "backward from a side stream": """
        net, side = nn.Linear(8, 8).cuda(), torch.cuda.Stream()
        with side:
            loss = net(x).square().sum()
        torch.cuda.current_stream().wait_stream(side)
        loss.backward()
        net.weight.grad.sum().item()
    """,
    "a prefetcher": """
        net, side = nn.Linear(8, 8).cuda(), torch.cuda.Stream()
        batches = iter(torch.utils.data.DataLoader(torch.ones(10, 8), 2, pin_memory=True))
        def fetch():
            with side:
                return next(batches).cuda(non_blocking=True).mul_(2)
        coming = fetch()
        for _ in range(4):
            torch.cuda.current_stream().wait_stream(side)
            batch, coming = coming, fetch()
            batch.record_stream(torch.cuda.current_stream())
            net(batch).sum().backward()
    """,
    "two staging buffers": """
        buffers = [torch.zeros(8).pin_memory() for _ in range(2)]
        events = [torch.cuda.Event() for _ in range(2)]
        for at in range(6):
            events[at % 2].synchronize()
            buffers[at % 2].numpy()[:] = at
            x += buffers[at % 2].cuda(non_blocking=True)
            events[at % 2].record()
        assert x[0] == 16
    """,
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_program_never_warns(name):
    assert races(RIGHT[name]) == []


def test_a_race_in_a_loop_is_shown_once_though_each_batch_has_a_new_shape():
    def step(length):  # on so small a GPU, each new shape's result is first sized on meta tensors
        return torch.ones(length, device="cuda").to("cpu", non_blocking=True).sum()

    with todevice.simulate(memory="8MiB"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        filters = list(warnings.filters)
        for length in range(1001, 1005):
            step(length)
        assert warnings.filters == filters
    assert [each.category for each in caught] == [todevice.RaceWarning]


def test_a_download_is_stale_until_the_wait():
    with todevice.simulate():
        x, buffer = torch.full((2,), 3.0, device="cuda"), torch.ones(2).pin_memory()
        fresh = x.to("cpu", non_blocking=True)
        buffer.copy_(x, non_blocking=True)
        x.zero_()
        with pytest.warns(todevice.RaceWarning):
            assert (fresh.tolist(), buffer.tolist()) == ([0, 0], [1, 1])
        torch.cuda.synchronize()
        assert fresh.tolist() == buffer.tolist() == [3, 3]
        late = (x + 5).to("cpu", non_blocking=True)
    assert late.tolist() == [5, 5]


@pytest.mark.parametrize("silenced", [False, True])
def test_a_race_fails_a_check_even_with_right_numbers(silenced):
    hush = warnings.catch_warnings(action="ignore") if silenced else contextlib.nullcontext()
    names = {"torch": torch}
    source = "def total(): return torch.zeros(2).cuda().to('cpu', non_blocking=True).sum()"
    exec(compile(source, "answer", "exec"), names)
    with pytest.raises(check.CheckFailed, match="may not have arrived") as failure:  # noqa: SIM117
        with check.exercise("total"), hush:
            check.equal(names["total"]().item(), 0.0, "the total")
    assert "Missing: a wait" in str(failure.value)


def test_a_failed_check_does_not_quote_its_own_lines():
    with pytest.raises(check.CheckFailed) as failure, check.exercise("hidden"):
        torch.zeros(2).cuda().to("cpu", non_blocking=True).sum()
    assert "a line of the check" in str(failure.value) and "zeros" not in str(failure.value)
