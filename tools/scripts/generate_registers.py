"""Writes the register headers and manual pages from the SystemRDL maps. With --check, fails if they are stale."""

import argparse
import sys
from pathlib import Path
from typing import NamedTuple

from systemrdl.compiler import RDLCompiler
from systemrdl.node import RegNode
from systemrdl.rdltypes.user_enum import UserEnum

ROOT = Path(__file__).resolve().parents[2]
ACCESS_TEXT = {
    "read_only": "read",
    "read_write": "read, write",
    "write_only": "write",
    "write_one_to_clear": "read, write 1 to clear",
}


class RegisterMap(NamedTuple):
    source: str
    header: str
    namespace: str
    page: str
    title: str
    introduction: str


MAPS = [
    RegisterMap(
        "spec/registers/ipu.rdl",
        "spec/registers/registers.hpp",
        "reg",
        "docs/registers.md",
        "Registers",
        "The registers are in BAR 0. [The programmer's manual](device.md) says how to access them, and in what order.",
    ),
    RegisterMap(
        "spec/registers/board.rdl",
        "spec/registers/board.hpp",
        "board_reg",
        "docs/board-registers.md",
        "The board controller's registers",
        "[Its firmware](board.md#your-own-firmware) finds them from address 0x80000000, as two words each, low first.",
    ),
]


def access_of(register: RegNode) -> str:
    field = register.fields()[0]
    if field.get_property("onwrite"):
        return "write_one_to_clear"
    if not field.is_sw_writable:
        return "read_only"
    return "read_write" if field.is_sw_readable else "write_only"


def reset_of(register: RegNode) -> int:
    resets = [(field.get_property("reset"), field.low) for field in register.fields()]
    return sum(value << low for value, low in resets if isinstance(value, int))


def encodings(registers: list[RegNode]) -> list[tuple[RegNode, type[UserEnum]]]:
    found = [(register, register.fields()[0].get_property("encode")) for register in registers]
    return [(register, encoding) for register, encoding in found if encoding is not None]


def has_reset(register: RegNode) -> bool:
    return register.fields()[0].get_property("reset") is not None


def header(register_map: RegisterMap, registers: list[RegNode]) -> str:
    lines = [
        f"// Generated from {register_map.source} by tools/scripts/generate_registers.py. Do not edit.",
        "// clang-format off",
        '#pragma once\n\n#include "spec/registers/register.hpp"\n\nnamespace ipusim {\n',
    ]
    for _, encoding in encodings(registers):
        name = encoding.type_name.title().replace("_", "")
        lines.append(f"enum class {name} : uint8_t {{")
        lines += [f"  {member.name} = {member.value}," for member in encoding]
        lines.append(f"}};\n\ninline constexpr Enumerator {encoding.type_name}_values[] = {{")
        lines += [f'    {{"{member.name}", "{member.rdl_desc}"}},' for member in encoding]
        lines.append(f"}};\n\nconstexpr Enumerator describe({name} value) {{")
        lines.append("  const auto index = static_cast<uint8_t>(value);")
        known = f"{encoding.type_name}_values[index]"
        lines.append(f'  return index < {len(encoding)} ? {known} : Enumerator{{"unknown", ""}};\n}}\n')
    lines.append(f"namespace {register_map.namespace} {{\n")
    for register in registers:
        name = register.inst_name.lower()
        masks = {field.inst_name: ((1 << field.width) - 1) << field.low for field in register.fields()}
        lines.append(f"/// {register.get_property('desc')}")
        lines.append(
            f'inline constexpr Register {name}{{"{register.inst_name}", {register.absolute_address:#x}, '
            f"RegisterAccess::{access_of(register)}, {reset_of(register):#x}, {sum(masks.values()):#x}"
            f"{'' if has_reset(register) else ', false'}}};"
        )
        lines += [
            f"constexpr uint64_t {name}_{field} = {mask:#x};" for field, mask in masks.items() if field != "value"
        ]
    flags = [
        f'    {{{register.absolute_address:#x}, "{field.inst_name}", {1 << field.low:#x}}},'
        for register in registers
        for field in register.fields()
        if field.inst_name != "value"
    ]
    if flags:
        lines += ["\ninline constexpr Flag flags[] = {", *flags, "};"]
    lines.append("\n/// In order of offset.\ninline constexpr Register all[] = {")
    lines += [f"    {register.inst_name.lower()}," for register in registers]
    lines.append(f"}};\n\n}}  // namespace {register_map.namespace}\n}}  // namespace ipusim\n")
    return "\n".join(lines)


def manual(register_map: RegisterMap, registers: list[RegNode]) -> str:
    lines = [
        f"# {register_map.title}\n",
        f"This page is generated from the SystemRDL file `{Path(register_map.source).name}`, in the folder that "
        f"`ipusim locate registers` prints.\n{register_map.introduction}\n",
        "| Offset | Name | Access | Reset | Meaning |\n|---|---|---|---|---|",
    ]
    for register in registers:
        bits = "".join(
            f"<br>Bit {field.low}, `{field.inst_name}`: {field.get_property('desc')}"
            for field in register.fields()
            if field.inst_name != "value"
        )
        reset = f"{reset_of(register):#x}" if has_reset(register) else "varies"
        lines.append(
            f"| {register.absolute_address:#05x} | `{register.inst_name}` | {ACCESS_TEXT[access_of(register)]} "
            f"| {reset} | {register.get_property('desc')}{bits} |"
        )
    for register, encoding in encodings(registers):
        lines.append(f"\n## Values of `{register.inst_name}`\n\n| Value | Name | Meaning |\n|---|---|---|")
        lines += [f"| {member.value} | `{member.name}` | {member.rdl_desc} |" for member in encoding]
    return "\n".join(lines) + "\n"


def generate(register_map: RegisterMap) -> dict[str, str]:
    compiler = RDLCompiler()
    compiler.compile_file(str(ROOT / register_map.source))
    registers = compiler.elaborate().top.registers()
    return {register_map.header: header(register_map, registers), register_map.page: manual(register_map, registers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    for name, text in (file for register_map in MAPS for file in generate(register_map).items()):
        if not check:
            (ROOT / name).write_text(text, encoding="utf-8")
        elif (ROOT / name).read_text(encoding="utf-8") != text:
            sys.exit(f"error: {name} is stale; run tools/scripts/generate_registers.py")


if __name__ == "__main__":
    main()
