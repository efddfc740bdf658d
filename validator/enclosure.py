"""Become a command, in a network namespace of its own that only the host's loopback can reach.

Agave listens on every interface whatever its flags say. A socket stays in the namespace that made
it, so listeners opened before leaving the host's can relay to the command afterwards.
"""

import argparse
import asyncio
import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

LOOPBACK = "127.0.0.1"

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_PR_SET_PDEATHSIG = 1
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_libc = ctypes.CDLL(None, use_errno=True)


def leave_the_network() -> None:
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(_CLONE_NEWNET):
        # Anyone but root needs a user namespace too, in which to be allowed.
        if _libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


async def relay(listeners: dict[int, socket.socket]) -> None:
    servers = [
        await asyncio.start_server(partial(_connect, port), sock=listener)
        for port, listener in listeners.items()
    ]
    await asyncio.gather(*(each.serve_forever() for each in servers))


async def _connect(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        inner_reader, inner_writer = await asyncio.open_connection(LOOPBACK, port)
    except OSError:
        writer.close()
    else:
        await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await source.read(2**16):
            sink.write(chunk)
            await sink.drain()
    sink.close()


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        sys.exit(f"Cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno)}. Free that port.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--relay", nargs=2, type=int, action="append", default=[], metavar=("OUTER", "INNER")
    )
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    listeners = {inner: _listen(outer) for outer, inner in arguments.relay}
    try:
        leave_the_network()
    except OSError as error:
        sys.exit(
            f"Cannot make a network namespace: {error.strerror}. Run as root (in a container, "
            "with CAP_SYS_ADMIN and CAP_NET_ADMIN), or allow unprivileged user namespaces."
        )
    # The command keeps this process's id, so a signal reaches it directly. The relay dies with it.
    command_pid = os.getpid()
    if os.fork():
        os.execvp(arguments.command[0], arguments.command)
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() == command_pid:
        asyncio.run(relay(listeners))


if __name__ == "__main__":
    main()
