"""Notes for a job of several ranks: how it was started, where each rank is, and DDP's wrapper.

They ask the environment which rank this is, since the process group may be gone by now.
"""

import ast
import inspect
import os
import re
from collections.abc import Callable
from types import FrameType

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from todevice.language import _
from todevice.tutor.notes import hardware
from todevice.tutor.notes.frames import UNKNOWN, Scene, attribute, quote
from todevice.tutor.notes.mismatch import where_each_is
from todevice.tutor.notes.operands import operands
from todevice.tutor.notes.text import Note
from todevice.tutor.words import gpu_count, listed

_CUT_OFF = r"(?s:.*)(Connection (closed|reset) by peer|Broken pipe|Failed to recv|forcibly closed)"
_LEFT_WAITING = "Not every rank has reached this collective"
LOST_A_PEER = f"{_CUT_OFF}|.*{_LEFT_WAITING}"  # another rank's failure may be the cause
_MOST_NAMES = 4


def _number(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else None


def _spawned_as(scene: Scene) -> int | None:
    """The number that `torch.multiprocessing.spawn` gave this process, if it started it."""
    frame: FrameType | None = scene.spots[-1].frame if scene.spots else None
    while frame and frame.f_globals.get("__name__") != "torch.multiprocessing.spawn":
        frame = frame.f_back
    return frame.f_locals.get("i") if frame else None


def _local_rank(scene: Scene) -> tuple[int | None, str]:
    """This rank's number on its own node, and the code that reads it."""
    for variable in ("LOCAL_RANK", "SLURM_LOCALID"):
        if _number(variable) is not None:
            return _number(variable), f'int(os.environ["{variable}"])'
    return _spawned_as(scene), "rank"


def _fewer_ranks() -> str:
    return _(
        "start one rank for each GPU, and no more: {count} on this node.",
        count=torch.cuda.device_count(),
    )


def shared_gpu(scene: Scene) -> Note:
    facts = [_("Two ranks are using the same GPU, and NCCL needs a different one for each.")]
    ranks, gpus = _number("LOCAL_WORLD_SIZE") or 0, torch.cuda.device_count()
    if ranks > gpus:
        return Note(
            facts,
            _("This node runs {ranks} ranks on {gpus}.", ranks=ranks, gpus=gpu_count(gpus)),
            _fewer_ranks(),
        )
    return wrong_gpu(scene, *facts)


def wrong_gpu(scene: Scene, *facts: str) -> Note:
    return Note(
        list(facts),
        _('In every process, "cuda" means cuda:0 until the process chooses another GPU.'),
        _(
            'choose this rank\'s GPU before anything is moved, then write "cuda" and never '
            '"cuda:0".'
        ),
        f"torch.cuda.set_device({_local_rank(scene)[1]})",
    )


def no_such_gpu(scene: Scene) -> Note:
    (local, reading), gpus = _local_rank(scene), torch.cuda.device_count()
    if local is None or not gpus:
        return hardware.no_such_gpu(scene)
    facts = [
        _(
            "This process has local rank {local}, and it sees {gpus}.",
            local=local,
            gpus=gpu_count(gpus),
        )
    ]
    if local >= gpus == 1 and "SLURM" in reading:
        cause = _("Slurm can give each task a GPU of its own, which the task sees as cuda:0.")
        return Note(
            facts, cause, _("use GPU 0 in each task, or ask for GPUs with --gpus-per-node.")
        )
    if local >= gpus:
        return Note(facts, _("There are more ranks than GPUs."), _fewer_ranks())
    rank = _number("RANK") or _number("SLURM_PROCID") or 0
    used = [spot.value(node) for spot in scene.spots[:1] for node in ast.walk(spot.node)]
    if rank >= gpus and any(type(value) is int and value == rank for value in used):
        cause = _(
            "Its rank, {rank}, counts over all the nodes. Each node numbers its GPUs from 0.",
            rank=rank,
        )
        return Note(
            facts, cause, _("choose the GPU by the local rank, `{reading}`.", reading=reading)
        )
    return hardware.no_such_gpu(scene)


def _is_wrapping(scene: Scene) -> bool:
    running = scene.running(DistributedDataParallel)
    return any(frame.f_code.co_name == "__init__" for _, frame in running)


def cpu_module(scene: Scene) -> Note:
    return Note(
        cause=_("The model is still on the CPU. `DistributedDataParallel` does not move it."),
        fix=_("move the model to this rank's GPU first, and then wrap it."),
    )


def cpu_tensor_in_a_collective(scene: Scene) -> Note:
    if _is_wrapping(scene):
        return cpu_module(scene)
    found = operands(scene.spots[0]) if scene.spots else []
    return Note(
        where_each_is([each for each in found if each.device == "cpu"]),
        _("NCCL passes tensors from GPU to GPU, and cannot use one on the CPU."),
        _("make the tensor on this rank's GPU with `device=`, or move it there before this line."),
    )


def unused_parameters(scene: Scene) -> Note | None:
    note = Note(
        [_("In the step before this one, some parameters got no gradient.")],
        _(
            "`DistributedDataParallel` waits for all the gradients, so that step was never "
            "finished."
        ),
        _(
            "remove those layers, or freeze them with `requires_grad_(False)` before you wrap the "
            "model. If only some steps use them, give the wrapper `find_unused_parameters=True`."
        ),
    )
    indices = re.search(r"did not receive grad for rank \d+:((?: \d+)+)", scene.message)
    for wrapper, _frame in scene.running(DistributedDataParallel):
        if wrapper.find_unused_parameters:
            return None  # then the cause is another
        names = [
            f"`{name}`"
            for name, parameter in wrapper.module.named_parameters()
            if parameter.requires_grad and name not in wrapper.parameters_to_ignore
        ]
        if unused := [names[int(index)] for index in (indices[1].split() if indices else ())]:
            shown = listed(unused[:_MOST_NAMES])
            if more := len(unused[_MOST_NAMES:]):
                shown = _("{names} and {more} more", names=shown, more=more)
            note.facts = [
                _("In the step before this one, no gradient reached {names}.", names=shown)
            ]
    return note


def hidden_by_the_wrapper(scene: Scene) -> Note | None:
    name = scene.message.split("'")[-2]
    for wrapper, _frame in scene.running(nn.Module):
        inner = attribute(wrapper, "module")
        if inspect.getattr_static(inner, name, attribute(inner, name)) is UNKNOWN:
            return None
        node = scene.spots[0].node if scene.spots else None
        owner = quote(node.value) if isinstance(node, ast.Attribute) else "model"
        return Note(
            [
                _(
                    "`{name}` belongs to your `{model}`, which is inside the wrapper.",
                    name=name,
                    model=type(inner).__name__,
                )
            ],
            fix=_(
                "write `{owner}.module.{name}`. To train, go on calling `{owner}(...)` itself.",
                owner=owner,
                name=name,
            ),
        )
    return None


def wrappers_keys(scene: Scene) -> Note | None:
    missing, unexpected = (
        set(re.findall(r'"(.*?)"', "".join(re.findall(rf"{kind} key\(s\).*", scene.message))))
        for kind in ("Missing", "Unexpected")
    )
    why = _("A `DataParallel` or `DistributedDataParallel` wrapper puts `module.` before each key.")
    if {f"module.{key}" for key in missing} & unexpected:
        return Note(
            [_("These weights were saved from a wrapper, and this model is not in one.")],
            why,
            _("in future, save `model.module.state_dict()`. For these weights, remove the prefix."),
            code='weights = {key.removeprefix("module."): value for key, value in weights.items()}',
        )
    if {f"module.{key}" for key in unexpected} & missing:
        return Note(
            [_("This model is in a wrapper, and these weights were saved without one.")],
            why,
            _("load them before you wrap the model, or into `model.module`."),
        )
    return None


def no_launcher(scene: Scene) -> Note | None:
    named = re.search(r"variable (\w+) expected", scene.message)
    if not named and not any(scene.running(type(os.environ))):
        return None  # a KeyError from some other dict
    facts = [
        _(
            "`torchrun` sets {variable}, but did not start this.",
            variable=named[1] if named else scene.message,
        )
    ]
    if _spawned_as(scene) is not None:
        return Note(
            facts,
            _("`mp.spawn` sets no variables. It passes the rank as the function's first argument."),
            _(
                "use that argument: give `init_process_group` both `rank=` and `world_size=`, and "
                "set MASTER_ADDR and MASTER_PORT in `os.environ` first."
            ),
        )
    if _number("SLURM_PROCID") is not None:
        return Note(
            facts,
            _("Slurm has its own variables, which PyTorch does not read."),
            _(
                "take RANK from SLURM_PROCID, LOCAL_RANK from SLURM_LOCALID and WORLD_SIZE from "
                "SLURM_NTASKS. Set MASTER_ADDR and MASTER_PORT in the job file."
            ),
        )
    return Note(
        facts,
        fix=_("put the code in a script, and let `torchrun` start one process for each GPU."),
        code="torchrun --nproc-per-node 2 train.py",
    )


def no_process_group(scene: Scene) -> Note:
    return Note(
        cause=_(
            "This line needs the other ranks, and this process has not joined them, or has left."
        ),
        fix=_(
            "call `dist.init_process_group` before it, and `dist.destroy_process_group` last. In "
            "code that also runs alone, ask `dist.is_initialized()` first."
        ),
    )


def no_nccl(scene: Scene) -> Note:
    return Note(
        cause=_("NCCL needs NVIDIA GPUs, Linux and a CUDA build of PyTorch. One is missing here."),
        fix=_('use the backend "gloo", which works on the CPU, wherever NCCL cannot run.'),
        code="has_nccl = torch.cuda.is_available() and dist.is_nccl_available()\n"
        'dist.init_process_group("nccl" if has_nccl else "gloo")',
    )


def out_of_step(scene: Scene) -> Note:
    fix = _("keep collectives out of `if rank == 0:`, and let every rank take as many steps.")
    calls = re.findall(r"Rank \d+ calls (.+) of (\d+ \w+) values?$", scene.message, re.MULTILINE)
    if len({call for call, _ in calls}) == 1 and len({tensor for _, tensor in calls}) > 1:
        fix = _(
            "give the tensor one shape and one `dtype=` on all ranks. If it has them, {fix}",
            fix=fix,
        )
    return Note(
        cause=_(
            "Every rank must make the same collective calls in the same order, on tensors of the "
            "same shape and dtype. Under `DistributedDataParallel`, `backward()` is one of them."
        ),
        fix=fix,
    )


def lost_a_peer(scene: Scene) -> Note | None:
    if not any("torch.distributed" in each.f_globals.get("__name__", "") for each in scene.below):
        return None  # any network connection can say this
    return Note(
        cause=_("Another rank ended while this one was waiting for it."),
        fix=_(
            "look for that rank's error, which came first. If it has none, it skipped this call."
        ),
        is_next_step=True,
    )


def different_models(scene: Scene) -> Note:
    return Note(
        cause=_(
            "The ranks built different models. The wrapper copies rank 0's values, not shapes."
        ),
        fix=_(
            "build the same layers on every rank. Take no size from one rank's share of the data."
        ),
    )


RULES: dict[str, Callable[[Scene], Note | None]] = {
    r"(?s:NCCL error.*)(Duplicate GPU detected|Multiple Ranks are using the same GPU)": shared_gpu,
    r"Tensor found on device cuda:0 but backend constrained to": wrong_gpu,
    r"CUDA error: invalid device ordinal|device_id cuda:\d+ is out of range": no_such_gpu,
    r"No backend type associated with device type cpu": cpu_tensor_in_a_collective,
    r"DistributedDataParallel device_ids .* parameters \{device\(type='cpu'\)\}": cpu_module,
    r"Expected to have finished reduction in the prior iteration": unused_parameters,
    r"'(Distributed)?DataParallel' object has no attribute '\w+'$": hidden_by_the_wrapper,
    r"Error\(s\) in loading state_dict": wrappers_keys,
    r"Error initializing torch.distributed using env:// rendezvous: environment": no_launcher,
    r"(LOCAL_)?(RANK|WORLD_SIZE)$": no_launcher,
    r"Default process group has not been initialized": no_process_group,
    r"Distributed package doesn't have NCCL|ProcessGroupNCCL is only supported with GPUs": no_nccl,
    r"Detected mismatch between collectives|.*Watchdog caught collective operation": out_of_step,
    r".*Timed out waiting \d+ms for (send|recv) operation": out_of_step,
    r"DDP expects same model across all ranks|\[\d+\]: params\[\d+\] in this": different_models,
    r"The ranks (have called collectives that do not match|wait for each other)": out_of_step,
    _LEFT_WAITING: out_of_step,
    _CUT_OFF: lost_a_peer,
}
