"""What needs real hardware falls back, or says so in one sentence. The machine survives both."""

import copy
import os
import subprocess
import sys
import textwrap

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def layer(machine):
    return nn.Linear(3, 3).cuda()


@pytest.fixture
def x(machine):
    return torch.randn(2, 3, device="cuda")


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ("torch.cuda.CUDAGraph()", "CUDA graphs"),
        ("torch.cuda.graphs.CUDAGraph()", "CUDA graphs"),
        ("torch.cuda.memory.MemPool()", "pools"),
        ("torch.cuda.memory._record_memory_history()", "snapshots"),
        ("torch.cuda.utilization()", "driver"),
        ("torch.export.export(layer, (x,))", "torch.export"),
        ("torch.export.export(layer, (x,), strict=True)", "torch.export"),
        (
            "from torch.utils.cpp_extension import load_inline\n"
            "load_inline('add', '', '__global__ void add() {}', build_directory=folder)",
            "extensions",
        ),
        (
            "torch.jit.CompilationUnit('def f(x):\\n  return x.to(\"cuda\")\\n').f(x.cpu())",
            "TorchScript",
        ),
    ],
)
def test_a_refusal_is_one_sentence(layer, x, tmp_path, source, subject):
    sentence = rf"^The simulated GPU does not support [^\n]*{subject}(?!.*\. )[^\n]*\.$"
    with pytest.raises(NotImplementedError, match=sentence):
        exec(source, {"torch": torch, "layer": layer, "x": x, "folder": str(tmp_path)})
    layer(x).sum().backward()
    assert layer.weight.grad.is_cuda


def test_a_triton_kernel_is_refused(x):
    triton = pytest.importorskip("triton")

    @triton.jit
    def kernel(pointer):
        pass

    with pytest.raises(NotImplementedError, match="Triton kernels"):
        kernel[(1,)](x)


def test_compile_runs_eagerly_and_prefixes_the_keys(layer, x):
    with pytest.warns(UserWarning, match="without compiling"):
        compiled = torch.compile(layer, mode="max-autotune")
    assert torch.equal(copy.deepcopy(compiled)(x), layer(x))
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    compiled.eval().note = "mine"
    assert (compiled.in_features, layer.training, layer.note) == (3, False, "mine")
    assert torch.equal(torch.compile(dynamic=True)(torch.sin)(x), x.sin())


def test_the_compiler_can_be_reset(layer, x):
    torch.compiler.reset()
    assert layer(x).is_cuda


@pytest.mark.parametrize(
    "block",
    [
        lambda: torch.backends.cudnn.flags(enabled=True, benchmark=True, deterministic=True),
        lambda: torch.cuda.nvtx.range("step"),
        torch.cuda.profiler.profile,
        torch.autograd.profiler.emit_nvtx,
    ],
)
def test_tuning_and_marking_change_nothing(layer, x, block):
    with block():
        output = layer(x)
    assert torch.equal(output, layer(x))


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH"])
def test_each_attention_kernel_can_be_asked_for(machine, backend):
    q = torch.randn(1, 1, 8, 16, device="cuda").half()
    expected = nn.functional.scaled_dot_product_attention(q, q, q)
    with sdpa_kernel(getattr(SDPBackend, backend)):
        got = nn.functional.scaled_dot_product_attention(q, q, q)
    torch.testing.assert_close(got, expected, atol=1e-2, rtol=1e-2)


class WithOffsets(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x) + torch.arange(3, device=x.device)


@pytest.mark.parametrize(
    "convert",
    [lambda model, x: torch.jit.script(model), lambda model, x: torch.jit.trace(model, x)],
    ids=["script", "trace"],
)
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript")
def test_torchscript(layer, x, convert, tmp_path):
    model = WithOffsets(layer)
    converted = convert(model, x)
    for _ in range(3):  # the interpreter optimizes after its first runs
        torch.testing.assert_close(converted(x), model(x))
    converted(x).sum().backward()
    assert layer.weight.grad.is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        converted(x.cpu())
    converted.save(tmp_path / "model.pt")
    loaded = torch.jit.load(tmp_path / "model.pt", map_location="cuda")
    torch.testing.assert_close(loaded(x), model(x))


def test_fx(layer, x):
    assert torch.equal(torch.fx.symbolic_trace(layer)(x), layer(x))


def test_export_works_from_the_cpu(layer, x):
    exported = torch.export.export(layer.cpu(), (x.cpu(),)).module()
    torch.testing.assert_close(exported.cuda()(x), layer.cuda()(x))


def test_safetensors(x, tmp_path):
    path = tmp_path / "x.safetensors"
    save_file({"x": x}, path)
    for device in ("cpu", "cuda", 1):
        torch.testing.assert_close(load_file(path, device=device)["x"], x.to(device))


def test_the_older_amp_interface_skips_a_step_that_overflows(layer, x):
    scaler, optimizer = torch.cuda.amp.GradScaler(), torch.optim.SGD(layer.parameters(), 0.1)
    before = layer.weight.clone()
    with torch.cuda.amp.autocast():
        output = layer(x)
    scaler.scale(output.sum()).backward()  # 65536 is beyond float16
    scaler.step(optimizer)
    scaler.update()
    assert (output.dtype, scaler.get_scale()) == (torch.float16, 32768)
    assert torch.equal(layer.weight, before)


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_fsdp_trains_over_gloo_but_fully_shard_is_refused(tmp_path):
    script = tmp_path / "sharded.py"
    source = """
        import sys, pytest, torch
        from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

        torch.distributed.init_process_group("gloo", sys.argv[1], rank=0, world_size=1)
        model = FullyShardedDataParallel(torch.nn.Linear(4, 1).cuda())
        x = torch.ones(4, device="cuda")
        before = model(x)
        before.backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        print(f"{(model(x) - before).item():.1f}", before.device)
        with pytest.raises(NotImplementedError, match="simulated GPU does not support"):
            fully_shard(torch.nn.Linear(4, 1).cuda())
    """
    script.write_text(textwrap.dedent(source), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "todevice", "run", script, (tmp_path / "meet").as_uri()],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stdout) == (0, "-0.5 cuda:0\n"), done.stderr


def test_a_dlpack_capsule_comes_back_as_a_view_on_its_gpu(machine):
    for device in ("cuda:1", "cpu"):
        part = torch.arange(12.0, device=device).view(3, 4)[1:, ::2]
        view = torch.from_dlpack(torch.utils.dlpack.to_dlpack(part))
        view += 1
        assert (str(view.device), view.tolist()) == (device, [[5, 7], [9, 11]])
        assert torch.equal(view, part)
