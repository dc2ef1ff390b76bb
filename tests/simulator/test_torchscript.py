"""A scripted function uses the devices that the same function uses in Python."""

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
