"""Compile the casino with stock clang, and link its eBPF into the SBPF v3 file that Agave loads."""

import struct
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).with_name("program")

_CLANG = ["clang", "-target", "bpfel", "-mcpu=v2", "-O2", "-fno-builtin", "-Wall", "-c"]
_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QII")
_IMMEDIATE_OFFSET = 4
_SYMBOL_TABLE, _RELOCATIONS = 2, 9
_LOADED, _LOADED_CODE = 0b010, 0b110
_GLOBAL_FUNCTION = 0x12
_ADDRESS_IN_CODE, _ADDRESS_IN_CONSTANT = 1, 2
_CONSTANTS_ADDRESS, _CODE_ADDRESS = 0, 1 << 32


class CompileError(Exception):
    pass


class _Section(NamedTuple):
    kind: int
    flags: int
    applies_to: int
    content: bytes


def compile_casino(release: int = 1) -> bytes:
    return compile_program("casino.c", f'RELEASE="{release}"')


@cache
def compile_program(source: str, definition: str) -> bytes:
    command = [*_CLANG, f"-D{definition}", str(SOURCES / source), "-o", "-"]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode:
        raise CompileError(f"clang could not compile the casino:\n{result.stderr.decode()}")
    return _link(_sections(result.stdout))


def _sections(elf: bytes) -> list[_Section]:
    header = _FILE_HEADER.unpack_from(elf)
    start, count = header[6], header[12]
    table = _SECTION.iter_unpack(elf[start : start + count * _SECTION.size])
    return [
        _Section(kind, flags & 0b111, applies_to, elf[offset : offset + size])
        for _, kind, flags, _, offset, size, _, applies_to, _, _ in table
    ]


def _link(sections: list[_Section]) -> bytes:
    """Debian's linkers know no eBPF. All that is needed is to give the constants addresses."""
    (text,) = (number for number, each in enumerate(sections) if each.flags == _LOADED_CODE)
    (symbol_table,) = (each for each in sections if each.kind == _SYMBOL_TABLE)
    symbols = [*_SYMBOL.iter_unpack(symbol_table.content)]
    (entry,) = (value for _, kind, _, _, value, _ in symbols if kind == _GLOBAL_FUNCTION)

    constants, addresses = bytearray(), {}
    for number, section in enumerate(sections):
        if section.flags == _LOADED:
            addresses[number] = _CONSTANTS_ADDRESS + len(constants)
            constants += section.content + bytes(-len(section.content) % 8)

    code = bytearray(sections[text].content)
    for section in (each for each in sections if each.kind == _RELOCATIONS):
        for offset, kind, symbol in _RELOCATION.iter_unpack(section.content):
            home, value = symbols[symbol][3:5]
            if home in addresses and kind == _ADDRESS_IN_CODE:
                _add(code, offset + _IMMEDIATE_OFFSET, addresses[home] + value)
            elif home in addresses and kind == _ADDRESS_IN_CONSTANT:
                start = addresses[section.applies_to] - _CONSTANTS_ADDRESS
                _add(constants, start + offset, addresses[home] + value)
            else:
                raise CompileError("The casino may refer only to its own functions and constants.")
    return _executable(bytes(constants), bytes(code), entry)


def _add(content: bytearray, offset: int, address: int) -> None:
    """Constants lie below 2**32, so only the low word of an address changes."""
    (addend,) = struct.unpack_from("<I", content, offset)
    struct.pack_into("<I", content, offset, address + addend)


def _executable(constants: bytes, code: bytes, entry: int) -> bytes:
    shared_object, bpf, sbpf_version, loadable, readable, executable = 3, 247, 3, 1, 4, 1
    header = _FILE_HEADER.pack(
        *(b"\x7fELF\2\1\1", shared_object, bpf, 1, _CODE_ADDRESS + entry, _FILE_HEADER.size, 0),
        *(sbpf_version, _FILE_HEADER.size, _SEGMENT.size, 2, _SECTION.size, 0, 0),
    )
    offset = _FILE_HEADER.size + 2 * _SEGMENT.size
    for access, address, size in (
        (readable, _CONSTANTS_ADDRESS, len(constants)),
        (executable, _CODE_ADDRESS, len(code)),
    ):
        header += _SEGMENT.pack(loadable, access, offset, address, address, size, size, 8)
        offset += size
    return header + constants + code
