"""A scripted function uses the devices that the same function uses in Python."""

import io

import pytest
import torch

pytestmark = [
    pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning"),
    pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this torch has no TorchScript"),
]


def draws_a_number_on_the_cpu(x, other):
    return x * torch.empty(1).uniform_().item() + torch.randint(100, (1,)).item()


def draws_beside_its_input(x, other):
    return torch.rand(3, device=x.device) + torch.rand_like(x)


def draws_and_then_moves(x, other):
    return torch.rand(3).to(x.device)


def returns_a_cpu_tensor(x, other):
    return torch.ones(3)


def moves_an_argument(x, other):
    return x * other.to(x.device)


def moves_and_converts(x, other):
    return x * other.to(x.device, torch.float64) + other.type_as(x) + other.to(x)


def only_converts(x, other):
    return other.to(torch.float64)


@pytest.mark.parametrize(
    "function",
    [
        draws_a_number_on_the_cpu,
        draws_beside_its_input,
        draws_and_then_moves,
        returns_a_cpu_tensor,
        moves_an_argument,
        moves_and_converts,
        only_converts,
    ],
)
def test_a_script_agrees_with_python(machine, function):
    def outcome(run):
        torch.manual_seed(0)
        other = torch.arange(3.0, requires_grad=True)
        result = run(torch.ones(3, device="cuda:1"), other)
        if result.requires_grad:
            result.sum().backward()
        return repr(result.detach()), repr(other.grad)

    scripted = torch.jit.script(function)
    for _ in range(3):  # the interpreter optimizes after its first runs
        assert outcome(scripted) == outcome(function)


def test_a_script_that_forgets_to_move_an_argument_fails(machine):
    @torch.jit.script
    def add(x, other):
        return x + other.to(x.dtype)

    with pytest.raises(RuntimeError, match="same device"):
        add(torch.ones(3, device="cuda"), torch.ones(3))


@pytest.mark.parametrize("traced", [False, True])
def test_a_saved_module_loads_where_its_weights_were(machine, tmp_path, traced):
    def devices(module):
        return {name: str(tensor.device) for name, tensor in module.state_dict().items()}

    model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3)).to("cuda:1").eval()
    x = torch.ones(2, 3, device="cuda:1")
    script = torch.jit.trace(model, x) if traced else torch.jit.script(model)
    script.save(tmp_path / "model.pt")
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.pt")(x), model(x))
    assert set(devices(torch.jit.load(tmp_path / "model.pt", "cpu")).values()) == {"cpu"}

    getattr(script, "0").cpu()
    file, extras = io.BytesIO(), {"labels": ""}
    torch.jit.save(script, file, {"labels": "cat"})
    file.seek(0)
    loaded = devices(torch.jit.load(file, _extra_files=extras))
    assert (loaded["0.weight"], loaded["1.running_mean"]) == ("cpu", "cuda:1")
    assert extras == {"labels": b"cat"}
