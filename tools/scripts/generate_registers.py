"""Writes the register header and manual page from the SystemRDL map. With --check, fails if they are stale."""

import argparse
import sys
from pathlib import Path

from systemrdl.compiler import RDLCompiler
from systemrdl.node import RegNode
from systemrdl.rdltypes.user_enum import UserEnum

ROOT = Path(__file__).resolve().parents[2]
SOURCE = "spec/registers/ipu.rdl"
ACCESS_TEXT = {
    "read_only": "read",
    "read_write": "read, write",
    "write_only": "write",
    "write_one_to_clear": "read, write 1 to clear",
}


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


def header(registers: list[RegNode]) -> str:
    lines = [
        f"// Generated from {SOURCE} by tools/scripts/generate_registers.py. Do not edit.",
        "// clang-format off",
        "#pragma once\n\n#include <array>\n#include <cstdint>\n\nnamespace ipusim {\n",
    ]
    for _, encoding in encodings(registers):
        lines.append(f"enum class {encoding.type_name.title().replace('_', '')} : uint8_t {{")
        lines += [f"  {member.name} = {member.value},  ///< {member.rdl_desc}" for member in encoding]
        lines.append("};\n")
    lines += [
        f"enum class RegisterAccess {{ {', '.join(ACCESS_TEXT)} }};\n",
        "/// Registers are 64 bits wide. `mask` has the bits that exist.",
        "struct Register {\n  const char* name;\n  uint32_t offset;\n  RegisterAccess access;",
        "  uint64_t reset;\n  uint64_t mask;\n};\n\nnamespace reg {\n",
    ]
    for register in registers:
        name = register.inst_name.lower()
        masks = {field.inst_name: ((1 << field.width) - 1) << field.low for field in register.fields()}
        lines.append(f"/// {register.get_property('desc')}")
        lines.append(
            f'inline constexpr Register {name}{{"{register.inst_name}", {register.absolute_address:#x}, '
            f"RegisterAccess::{access_of(register)}, {reset_of(register):#x}, {sum(masks.values()):#x}}};"
        )
        lines += [
            f"constexpr uint64_t {name}_{field} = {mask:#x};" for field, mask in masks.items() if field != "value"
        ]
    lines.append("\ninline constexpr std::array all = {")
    lines += [f"    {register.inst_name.lower()}," for register in registers]
    lines.append("};\n\n}  // namespace reg\n}  // namespace ipusim\n")
    return "\n".join(lines)


def manual(registers: list[RegNode]) -> str:
    lines = [
        "# Registers\n",
        f"Generated from [`{SOURCE}`](../{SOURCE}). The registers are in BAR 0 and are 64 bits wide. Access one whole,",
        "or as aligned 32-bit halves; a write acts at once. [The device](device.md) says how they work together.\n",
        "| Offset | Name | Access | Reset | Meaning |\n|---|---|---|---|---|",
    ]
    for register in registers:
        bits = "".join(
            f"<br>Bit {field.low}, `{field.inst_name}`: {field.get_property('desc')}"
            for field in register.fields()
            if field.inst_name != "value"
        )
        lines.append(
            f"| {register.absolute_address:#05x} | `{register.inst_name}` | {ACCESS_TEXT[access_of(register)]} "
            f"| {reset_of(register):#x} | {register.get_property('desc')}{bits} |"
        )
    for register, encoding in encodings(registers):
        lines.append(f"\n## Values of `{register.inst_name}`\n\n| Value | Name | Meaning |\n|---|---|---|")
        lines += [f"| {member.value} | `{member.name}` | {member.rdl_desc} |" for member in encoding]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    compiler = RDLCompiler()
    compiler.compile_file(str(ROOT / SOURCE))
    registers = compiler.elaborate().top.registers()
    for name, text in {
        "spec/registers/registers.hpp": header(registers),
        "docs/registers.md": manual(registers),
    }.items():
        if not check:
            (ROOT / name).write_text(text, encoding="utf-8")
        elif (ROOT / name).read_text(encoding="utf-8") != text:
            sys.exit(f"error: {name} is stale; run tools/scripts/generate_registers.py")


if __name__ == "__main__":
    main()
