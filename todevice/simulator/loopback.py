"""Keeps the ranks of a run off the network.

Left alone, PyTorch listens on every interface and finds its peers by this computer's name. On a
laptop that lets the whole room connect, or hangs when the name does not resolve.
"""

import socket
import sys
from contextlib import suppress
from typing import Any

import torch.distributed

from todevice.simulator.patches import Original, Patches

_ADDRESS = "127.0.0.1"
_INTERFACE = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)
# For the environment, unless the user has chosen. The first is torchrun's `--local-addr`.
DEFAULTS = {"PET_LOCAL_ADDR": _ADDRESS} | ({"GLOO_SOCKET_IFNAME": _INTERFACE} if _INTERFACE else {})


def install(patches: Patches) -> None:
    if torch.distributed.is_available():
        patches.wrap(torch.distributed.TCPStore, "__init__", _open_store)


def _open_store(
    init: Original,
    /,
    store: Any,
    host_name: str,
    port: int,
    world_size: int | None = None,
    is_master: bool = False,
    *args: Any,
    **kwargs: Any,
) -> None:
    is_local = host_name in ("localhost", _ADDRESS)
    if sys.platform == "win32":
        kwargs.setdefault("use_libuv", False)  # torchrun assumes it, and Windows builds lack it
    elif is_master and is_local and len(args) < 4 and kwargs.get("master_listen_fd") is None:
        # If the port is taken, PyTorch shares its own server there, or words the error.
        with suppress(OSError, OverflowError, TypeError):
            listener = socket.create_server((_ADDRESS, port))
            host_name, port = listener.getsockname()
            kwargs["master_listen_fd"] = listener.detach()
    init(store, host_name, port, world_size, is_master, *args, **kwargs)
