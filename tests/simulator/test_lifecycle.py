import contextlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import pytest
import torch
from torch.overrides import _get_current_function_mode_stack
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from todevice import simulate
from todevice.simulator import patches


def state_of_torch():
    """Every attribute of torch's modules and their classes, and the switches of this thread."""
    modules = [m for name, m in list(sys.modules.items()) if name.partition(".")[0] == "torch"]
    classes = {v for m in modules for v in vars(m).values() if issubclass(type(v), type)}
    attributes = {
        (id(owner), name): value
        for owner in (*modules, *classes, threading.Thread)
        for name, value in vars(owner).items()
    }
    switches = (
        _get_current_function_mode_stack(),
        _get_current_dispatch_mode_stack(),
        str(torch._C._dispatch_tls_local_include_set()),
        str(torch._C._dispatch_tls_local_exclude_set()),
        torch.get_default_device(),
        torch.is_autocast_enabled("cuda"),
        dict(os.environ),
        list(sys.meta_path),
    )
    return attributes, switches


def train():
    layer = torch.nn.Linear(2, 2).cuda()
    with torch.autocast("cuda"):
        loss = layer(torch.ones(2, device="cuda")).sum()
    loss.backward()


def fail_inside_other_blocks():
    with torch.device("cuda"), torch.autocast("cuda"), torch.cuda.device(1), simulate(gpus=0):
        raise KeyError


def leave_switches_on():
    torch.set_default_device("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.cuda.set_sync_debug_mode("default")
    os.environ["CUDA_VISIBLE_DEVICES"] = "1"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("work", [train, fail_inside_other_blocks, leave_switches_on])
def test_a_block_leaves_torch_as_it_found_it(work):
    def visit():
        with contextlib.suppress(KeyError), simulate(gpus=2):
            work()

    first, switches = state_of_torch()
    visit()  # torch imports modules and fills caches of its own on first use
    before, _ = state_of_torch()
    visit()
    after, switches_after = state_of_torch()
    assert switches_after == switches
    assert [key[1] for key in first if callable(first[key]) and first[key] is not after[key]] == []
    assert [key[1] for key in before | after if before.get(key) is not after.get(key)] == []


def test_libraries_first_imported_inside_a_block_work_after_it():
    source = """
import torch, todevice
originals = torch.compile, torch.Generator, torch.Stream, torch.cuda.is_available()
with todevice.simulate():
    import torch._dynamo, torchvision, torch.utils.cpp_extension
    assert torchvision.transforms.Resize(2)(torch.ones(1, 4, 4, device="cuda")).is_cuda
    try:
        torch.utils.cpp_extension.load("kernel", ["kernel.cu"], build_directory=".")
    except NotImplementedError as error:
        print(error)
assert originals == (torch.compile, torch.Generator, torch.Stream, torch.cuda.is_available())
assert torch.utils.cpp_extension._jit_compile.__module__ == "torch.utils.cpp_extension"
assert torch.compile(lambda x: x + 1, backend="eager", fullgraph=True)(torch.ones(1)) == 2
assert torchvision.transforms.Resize(2)(torch.ones(1, 4, 4)).is_cpu
with todevice.simulate():
    assert torchvision.transforms.Resize(2)(torch.ones(1, 4, 4, device="cuda")).is_cuda
"""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "does not support building C++ and CUDA extensions" in done.stdout


def test_an_inner_machine_is_fresh_and_the_outer_one_resumes(machine):
    torch.cuda.set_device(1)
    torch.set_default_device("cuda")
    kept = torch.ones(2, 2)
    with torch.autocast("cuda"):
        with simulate(gpus=3, memory="1GiB"):
            assert (torch.cuda.device_count(), torch.cuda.current_device()) == (3, 0)
            assert torch.cuda.mem_get_info(1) == (2**30, 2**30)
            fresh = torch.ones(2, 2)
            assert fresh.is_cpu
            assert (fresh.cuda() @ fresh.cuda()).dtype == torch.float32
        with simulate(gpus=0):
            assert not torch.cuda.is_available()
        assert (kept @ kept).dtype == torch.float16
    assert (torch.cuda.device_count(), torch.cuda.current_device()) == (2, 1)
    assert (kept + torch.ones(2)).device == torch.device("cuda:1")


@pytest.mark.parametrize(
    "use", ["x + 1", "x + here", "x.cpu()", "x.cuda()", "x[0].item()", "x.tolist()", "repr(x)"]
)
def test_a_tensor_from_another_machine_says_so(use):
    with simulate():
        x = torch.ones(2, device="cuda")
    with simulate(), pytest.raises(RuntimeError, match="cuda:0 of another machine"):
        eval(use, {"x": x, "here": torch.ones(2, device="cuda")})


def test_a_mode_that_is_left_on_outlasts_the_block():
    mine = TorchDispatchMode()
    with simulate():
        mine.__enter__()
    modes = _get_current_dispatch_mode_stack()
    mine.__exit__(None, None, None)
    assert modes == [mine]


def test_a_second_thread_cannot_start_a_machine(machine):
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="Another thread"):
        pool.submit(simulate().__enter__).result()
    assert torch.cuda.device_count() == 2


@pytest.mark.parametrize(
    "options", [{"gpus": -1}, {"gpus": 17}, {"gpus": True}, {"gpus": "2"}, {"memory": "lots"}]
)
def test_an_impossible_machine_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        simulate(**options)


def under(version, first=""):
    """What a fresh Python says as it runs two machines, if torch claims to be that version."""
    script = f"""import torch, todevice
torch.__version__ = {version!r}
{first}
for _ in range(2):
    with todevice.simulate():
        print(torch.ones(1, device="cuda") * 2)"""
    done = subprocess.run([sys.executable, "-Walways", "-c", script], capture_output=True)
    return done.stdout.decode().count("tensor([2.], device='cuda:0')"), done.stderr.decode()


def test_a_torch_that_is_too_old_is_named():
    runs, said = under("2.9.1")
    assert runs == 0 and "needs torch 2.10 or newer, but this is torch 2.9.1." in said


def test_the_newest_tried_torch_gets_no_warning():
    runs, said = under(f"{patches.NEWEST}.3+cu132")
    assert runs == 2 and "simulated" not in said


def test_a_newer_torch_gets_one_warning_and_a_lost_name_costs_only_its_feature():
    lose = "del torch.export.export, torch.cuda.nvtx, torch._C._accelerator_emptyCache"
    runs, said = under("3.0.0.dev20280101+cpu", lose)
    assert (runs, said.count("has been tried up to")) == (2, 1)
    assert "nvtx, torch._C._accelerator_emptyCache, torch.export.export is not simulated" in said


def test_this_torch_has_every_name_that_is_replaced():
    with simulate(mps=True), simulate():
        assert patches.missing == set()


def test_a_name_that_an_outer_machine_took_away_is_not_missing(monkeypatch):
    monkeypatch.setattr(patches, "missing", set())
    module = ModuleType("module")
    module.taken = 1
    with patches.Patches() as changes:
        changes.remove(module, "taken", "absent")
        changes.set(module, taken=2, absent=3)
    assert patches.missing == {"module.absent"}


def test_the_real_visibility_is_known_inside_blocks(monkeypatch):
    from todevice.simulator.lifecycle import real_environment

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with simulate(gpus=2):
        os.environ["CUDA_VISIBLE_DEVICES"] = "1"
        with simulate():
            assert real_environment()["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.mark.parametrize(
    "name",
    [
        "torch._C._profiler._RecordFunctionFast",
        "torch._subclasses.FakeTensor",
        "torch._functorch.autograd_function.custom_function_call",
        "torch.utils.data.dataloader._SingleProcessDataLoaderIter",
    ],
)
def test_a_lost_private_name_is_noticed_and_the_machine_runs(name):
    runs, said = under("3.0.0", f"del {name}")
    assert runs == 2 and f"{name.rpartition('.')[2]} is not simulated" in said
