"""The simulated Mac as a machine: its device, its API, its memory and clock, and what sees it."""

import copy
import io
import multiprocessing
import os
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils.data import DataLoader

import todevice
from tests.simulator.test_lifecycle import state_of_torch
from todevice import check, setup, simulate
from todevice.simulator import lifecycle
from todevice.tutor import session

MIB, GIB = 2**20, 2**30
MPS0 = torch.device("mps:0")
NO_CUDA = "Torch not compiled with CUDA enabled"


@pytest.fixture
def mac():
    with simulate(mps=True):
        yield


def trained(device, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))
    images, labels = torch.randn(4, 1, 4, 4).to(device), torch.tensor([0, 1, 2, 0]).to(device)
    optimizer = torch.optim.Adam(model.to(device).parameters(), **options)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(model(images), labels).backward()
        optimizer.step()
    return model, optimizer


def test_a_tensor_lives_on_the_one_gpu(mac):
    x = torch.ones(2).to("mps")
    assert (x.is_mps, x.is_cuda, x.is_cpu, x.get_device()) == (True, False, False, 0)
    assert repr(x) == "tensor([1., 1.], device='mps:0')"
    assert x.type() == "torch.mps.FloatTensor" and not isinstance(x, torch.FloatTensor)
    made = [x[0], x * 2, copy.deepcopy(x), torch.ones(1).to(0), torch.zeros(1, device="mps:1")]
    made += [torch.tensor([1], device="mps"), torch.ones(1).type_as(x), x.new_zeros(1)]
    with torch.device("mps"):
        made.append(nn.Linear(1, 1).weight)
    assert {each.device for each in made} == {MPS0}
    assert x.cpu().numpy().tolist() == [1, 1] and not x.cpu().is_mps
    with pytest.raises(TypeError, match="can't convert mps:0 device type tensor to numpy"):
        x.numpy()
    with pytest.raises(RuntimeError, match="only available on CPU"):
        x.share_memory_()


def test_training_gives_the_cpus_weights_with_one_tensor_at_a_time():
    wanted = trained("cpu")[0].state_dict()
    with simulate(mps=True):
        with mock.patch("torch._foreach_add_", side_effect=AssertionError("foreach")):
            model, optimizer = trained("mps")
        check.on_device([model, optimizer, trained("mps", fused=True)], "mps", "it")
        check.close(model.state_dict(), wanted, "the weights")


@pytest.mark.parametrize(
    ("statement", "error", "text"),
    [
        ("torch.ones(1).cuda()", AssertionError, NO_CUDA),
        ("torch.ones(1, device='mps').to('cuda')", AssertionError, NO_CUDA),
        ("torch.ones(1, device='cuda:0')", AssertionError, NO_CUDA),
        ("nn.Linear(1, 1).cuda()", AssertionError, NO_CUDA),
        ("torch.cuda.synchronize()", AssertionError, NO_CUDA),
        ("torch.cuda.get_device_name()", AssertionError, NO_CUDA),
        ("torch.cuda.FloatTensor(1)", TypeError, "torch.cuda.FloatTensor not available"),
        ("torch.cuda.set_device(0)", AttributeError, "no attribute '_cuda_setDevice'"),
        ("torch.cuda.Event()", RuntimeError, "dummy base class Event"),
        ("torch.cuda.Stream()", RuntimeError, "requires CUDA support"),
    ],
)
def test_a_mac_has_no_cuda(statement, error, text):
    with simulate(2), simulate(mps=True), pytest.raises(error, match=text):
        exec(statement)


@pytest.mark.skipif(torch.backends.mps.is_built(), reason="this build is the reference")
@pytest.mark.parametrize(
    "statement",
    [
        "torch.ones(1).to('mps')",
        "torch.tensor([1], device='mps')",
        "torch.empty(1, device='mps')",
        "torch.ones_like(torch.ones(1), device='mps')",
        "nn.Linear(1, 1).to('mps')",
        "torch.UntypedStorage(4, device='mps')",
        "torch.mps.synchronize()",
        "torch.mps.empty_cache()",
        "torch.mps.get_rng_state()",
        "torch.mps.current_allocated_memory()",
    ],
)
def test_a_cuda_machine_refuses_mps_as_this_build_does(statement):
    with pytest.raises(RuntimeError) as real:
        exec(statement)
    with simulate(mps=True), simulate(), pytest.raises(real.type) as simulated:
        exec(statement)
    assert str(real.value).startswith(str(simulated.value))


def test_each_machine_answers_for_itself_and_leaves_torch_as_it_was():
    def answers():
        mps, cuda = torch.backends.mps, torch.cuda
        found = mps.is_available(), mps.is_built(), torch.mps.device_count(), cuda.device_count()
        return (*found, str(torch.accelerator.current_accelerator()), torch.get_device_module())

    def visit():
        with simulate(mps=True):
            x = torch.ones(1, device="mps")
            assert answers() == (True, True, 1, 0, "mps", torch.mps)
            with torch.autocast("mps"), simulate(2):
                assert answers() == (False, False, 0, 2, "cuda", torch.cuda)
                with torch.cuda.stream(torch.cuda.Stream()):
                    assert (torch.ones(1, 1).cuda() @ torch.ones(1, 1).cuda()).dtype == torch.float
                with pytest.raises(RuntimeError, match="mps:0 of another machine"):
                    x + 1
            assert answers()[:3] == (True, True, 1) and (x + 1).device == MPS0

    real = answers()
    visit()  # torch imports modules and fills caches of its own on first use
    before, switches = state_of_torch()
    visit()
    after, switches_after = state_of_torch()
    assert (answers(), switches_after) == (real, switches)
    assert [key[1] for key in before | after if before.get(key) is not after.get(key)] == []


def test_checkpoints_carry_their_kind():
    from_cuda = Path(__file__).parents[1] / "conformance/recorded/cuda-checkpoint.pt"
    file, tags = io.BytesIO(), []
    with simulate(mps=True):
        torch.save(torch.ones(2, device="mps"), file)
        assert torch.load(io.BytesIO(file.getvalue())).device == MPS0
        with pytest.raises(RuntimeError, match="deserialize object on a CUDA device"):
            torch.load(from_cuda)
        check.on_device(torch.load(from_cuda, map_location="mps"), "mps:0", "it")
    torch.load(io.BytesIO(file.getvalue()), lambda storage, tag: tags.append(tag) or storage)
    assert tags == ["mps"]
    with simulate():
        with pytest.raises(RuntimeError, match="Storage device not recognized: mps"):
            torch.load(io.BytesIO(file.getvalue()))
        assert torch.load(io.BytesIO(file.getvalue()), map_location="cuda").is_cuda


def test_autocast_follows_the_table_for_mps(mac):
    layer, x = nn.Linear(2, 2).to("mps"), torch.rand(4, 2, device="mps")
    scaler, optimizer = torch.amp.GradScaler("mps"), torch.optim.SGD(layer.parameters(), 0.1)
    with torch.autocast("mps"):
        y = layer(x)
        assert (y.dtype, y.softmax(1).dtype) == (torch.float16, torch.float32)
        assert F.batch_norm(y, None, None, training=True).dtype == torch.float32
        assert F.binary_cross_entropy(x, x).dtype == torch.float32  # which CUDA's autocast bans
        assert (x.cpu() @ x.cpu().T).dtype == torch.float32
    before = layer.weight.detach().clone()
    scaler.scale(y.float().sum() * 1e3).backward()  # overflows float16
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2**15 and torch.equal(layer.weight, before)
    with torch.autocast("mps", torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16
    with pytest.warns(UserWarning, match="Disabling autocast"), torch.autocast("cuda"):
        assert layer(x).dtype == torch.float32
    with pytest.warns(UserWarning, match="CUDA is not available"):
        assert not torch.amp.GradScaler("cuda").is_enabled()


def test_the_gpu_has_a_generator_of_its_own(mac):
    torch.manual_seed(1)
    state, first = torch.mps.get_rng_state(), torch.rand(3, device="mps").tolist()
    assert (
        torch.rand(3).tolist() == torch.rand(3, generator=torch.Generator().manual_seed(1)).tolist()
    )
    assert torch.rand(3, device="mps").tolist() != first
    for rewind in (lambda: torch.mps.set_rng_state(state), lambda: torch.mps.manual_seed(1)):
        rewind()
        assert torch.rand(3, device="mps").tolist() == first
    own = torch.Generator("mps").manual_seed(1)
    assert torch.rand(3, device="mps", generator=own).tolist() == first
    with pytest.raises(RuntimeError, match="'mps' device type for generator but found 'cpu'"):
        torch.rand(3, device="mps", generator=torch.Generator())


def test_fake_tensors_are_refused_before_they_abort_the_process(mac):
    with pytest.raises(NotImplementedError, match="move the model and its inputs to the CPU"):
        torch.export.export(nn.Linear(1, 1).to("mps"), (torch.ones(1, device="mps"),))
    with pytest.raises(NotImplementedError, match="fake tensors"):
        FakeTensorMode().from_tensor(torch.ones(1, device="mps"))


def test_a_loader_warns_that_it_will_not_pin(mac):
    with pytest.warns(UserWarning, match="not supported on MPS now"):
        assert not next(iter(DataLoader([1], pin_memory=True))).is_pinned()


def megabytes(count):
    return torch.empty(count * MIB, dtype=torch.uint8, device="mps")


def test_memory_is_counted_cached_and_limited(monkeypatch):
    with simulate(memory="96MiB", mps=True):
        assert torch.mps.recommended_max_memory() == 64 * MIB
        kept = [megabytes(50), megabytes(50)]  # more than the Mac has
        assert (
            torch.mps.current_allocated_memory()
            == torch.accelerator.memory_allocated()
            == 100 * MIB
        )
        with pytest.raises(
            RuntimeError, match=r"^MPS backend out of .* allowed: 108.80 MiB"
        ) as full:
            megabytes(10)
        assert full.type is RuntimeError
        with pytest.raises(RuntimeError, match=r"Invalid buffer size: 1024\.00 GiB"):
            torch.zeros(2**38, device="mps")
        torch.mps.set_per_process_memory_fraction(2.0)
        megabytes(10)
        kept.clear()
        assert (torch.mps.current_allocated_memory(), torch.mps.driver_allocated_memory()) == (
            0,
            110 * MIB,
        )
        torch.mps.empty_cache()
        assert torch.mps.driver_allocated_memory() == 0
    monkeypatch.setenv("PYTORCH_MPS_HIGH_WATERMARK_RATIO", "0.0")
    with simulate(memory="96MiB", mps=True):
        assert len([megabytes(50) for _ in range(4)]) == 4
    monkeypatch.setenv("PYTORCH_MPS_HIGH_WATERMARK_RATIO", "lots")
    with pytest.raises(RuntimeError, match="invalid high watermark ratio lots"):
        simulate(mps=True)


@pytest.mark.parametrize(("gib", "limit"), [(8, 9.07), (16, 18.13), (32, 36.27), (64, 81.6)])
def test_the_limit_is_the_one_that_users_report(gib, limit):
    with simulate(memory=gib * GIB, mps=True):
        assert round(1.7 * torch.mps.recommended_max_memory() / GIB, 2) == limit


@pytest.mark.parametrize(
    ("card", "name", "tflops"), [(None, "M1 Pro", 3.7), ("m4 max", "M4 Max", 13.27)]
)
def test_the_clock_is_that_of_the_chip(card, name, tflops):
    with simulate(card=card, compute=False, mps=True):
        assert torch.backends.mps.get_name() == f"Apple {name}"
        x = torch.empty(4096, 4096, device="mps")
        start, end = torch.mps.Event(enable_timing=True), torch.mps.Event(enable_timing=True)
        start.record()
        x @ x
        end.record()
        assert not torch.accelerator.current_stream().query()
        assert start.elapsed_time(end) == pytest.approx(2 * 4096**3 / tflops / 1e9, rel=0.02)
        assert torch.Stream() == torch.accelerator.current_stream()


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"gpus": 2, "mps": True}, "A Mac has exactly one GPU"),
        ({"card": "T4", "mps": True}, "M1Pro, M4Max, not 'T4': that is an NVIDIA card"),
        ({"card": "M1Pro"}, "an Apple chip, so ask for mps too"),
    ],
)
def test_an_impossible_mac_is_refused(options, text):
    for start in (simulate, setup, lambda **options: check.machine(**options).__enter__()):
        with pytest.raises(ValueError, match=text):
            start(**options)


def test_a_spawned_process_is_on_the_same_mac():
    source = "str((t := __import__('torch')).ones(1).to('mps').device), t.backends.mps.get_name()"
    with simulate(card="M4Max", mps=True), multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(eval, (source, {})) == ("mps:0", "Apple M4 Max")


def test_checks_are_seeded_and_ignore_the_students_variables(monkeypatch):
    monkeypatch.setenv("PYTORCH_MPS_HIGH_WATERMARK_RATIO", "0.0001")
    draws = []
    for _ in range(2):
        with check.exercise("draw", mps=True):
            draws.append(torch.rand(2, device="mps").tolist())
            check.same_device(torch.device("mps"), "mps:0", "it")
    assert draws[0] == draws[1] and os.environ["PYTORCH_MPS_HIGH_WATERMARK_RATIO"] == "0.0001"
    with pytest.raises(check.CheckFailed) as failure, check.exercise("move", mps=True):
        check.on_device(torch.ones(1), "mps", "the result")
    assert "a simulated Mac" in str(failure.value) and "a tensor on mps:0" in str(failure.value)


def work():
    x = torch.ones(256).to("mps")
    (x * 2).cpu()
    torch.mps.synchronize()


def test_a_race_s_cure_is_one_that_a_mac_has(mac):
    early = torch.ones(3, device="mps").to("cpu", non_blocking=True)
    with pytest.warns(todevice.RaceWarning, match=r"`torch\.mps\.synchronize\(\)`"):
        early.sum()


def test_pictures_and_traces_name_the_macs_gpu(mac):
    assert "mps:0" in str(todevice.where(torch.ones(1)))
    with todevice.trace() as t:
        work()
    assert (t.count_copies(to="mps"), t.copies, t.syncs, t.peak_memory) == (1, 2, 3, 2048)
    shown = [repr(t), t.timeline().svg, t.memory().svg]
    assert all("mps:0" in each and "cuda" not in each and "pinned" not in each for each in shown)
    assert "Apple M1 Pro" in str(t.roofline())


@pytest.fixture
def real_mac(monkeypatch):
    """Stands in for the functions of a Mac's build, and lists those that were called."""
    real = mock.Mock()
    real.is_available.return_value, real.get_name.return_value = True, "Apple M4 Max"
    real.currentAllocatedMemory.return_value = 0
    names = "is_available get_name get_default_generator deviceSynchronize currentAllocatedMemory"
    for name in names.split():
        monkeypatch.setattr(torch._C, f"_mps_{name}", getattr(real, name), raising=False)
    monkeypatch.setattr(torch._C, "_has_mps", True)
    monkeypatch.setattr(torch.mps, "_default_mps_generator", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(session, "_failure_to_compute", lambda kind: "")
    monkeypatch.delenv("TODEVICE_BACKEND", raising=False)
    caches = (session._real_mac, torch.backends.mps.is_available, torch.backends.mps.get_name)
    for cached in caches:
        cached.cache_clear()
    yield real
    lifecycle.stop()
    for cached in caches:
        cached.cache_clear()


def test_a_simulated_machine_leaves_a_real_macs_gpu_alone(real_mac):
    assert torch.backends.mps.is_available()
    real_mac.reset_mock()
    with check.exercise("one"):
        torch.manual_seed(0)
        check.that(not torch.backends.mps.is_available(), "The real GPU shows.")
        with check.machine(mps=True):
            torch.manual_seed(0)
            work()
            check.equal(torch.backends.mps.get_name(), "Apple M1 Pro", "the name")
    assert real_mac.mock_calls == [] and torch.backends.mps.is_available()


def test_setup_chooses_between_a_real_mac_and_the_simulated_one(real_mac, monkeypatch, capsys):
    setup(mps=True)
    monkeypatch.setenv("TODEVICE_BACKEND", "simulated")
    setup(mps=True)
    x = torch.ones(1, device="mps")
    setup(mps=True)
    assert (x + 1).device == MPS0
    with simulate(), pytest.raises(RuntimeError, match=r"asks for a Mac, but .* a CUDA machine"):
        setup(mps=True)

    monkeypatch.setattr(session, "_failure_to_compute", lambda kind: "MPS backend out of memory")
    session._real_mac.cache_clear()
    monkeypatch.setenv("TODEVICE_BACKEND", "mps")
    with pytest.raises(RuntimeError, match="TODEVICE_BACKEND=mps asks for real MPS"):
        setup(mps=True)
    monkeypatch.setenv("TODEVICE_BACKEND", "cuda")  # which says nothing about this lesson
    setup(mps=True)
    assert capsys.readouterr().out.splitlines() == [
        "Using this Mac's real GPU (Apple M4 Max).",
        *["Using a simulated Mac."] * 3,
        "This Mac has a GPU that PyTorch cannot use: MPS backend out of memory.",
    ]


@pytest.mark.filterwarnings("ignore:.*FakeTensor")
def test_a_trace_watches_a_real_macs_gpu(real_mac):
    """Fake tensors report `mps:0` to a dispatch mode, as a real Mac's would."""
    with FakeTensorMode(), todevice.trace() as t:
        real_mac.currentAllocatedMemory.side_effect = [0, 1024, 1024, 2048, *[2048] * 9]
        x = torch.ops.aten._to_copy(torch.ones(256), device=MPS0)
        torch.ops.aten._to_copy(torch.ops.aten.mul(x, 2), device=torch.device("cpu"))
        torch.mps.synchronize()
    assert (t.count_copies(to="mps"), t.copies, t.syncs, t.peak_memory) == (1, 2, 3, 2048)
    assert t.card == "Apple M4 Max" and "mps:0 computes" in t.timeline().svg
