"""Has GDB 13 or later show the tile's own instructions by name. In GDB: source ipusim_gdb.py"""

from typing import Any

import gdb  # type: ignore[import-untyped]
import gdb.disassembler  # type: ignore[import-untyped]

#: By opcode, and then by funct3. The number is that of the registers that the instruction reads.
INSTRUCTIONS = {
    0x0B: [("start", 3), ("join", 0), ("exit", 0), ("sync", 0), ("exchange", 2), ("skip", 1), ("abort", 2)],
    0x2B: [("vector", 3), ("matrix", 3)],
}
ZONES = [".chip", ".system", ".host", ".?"]
STEADY = 0x00102013
REGISTERS = ["zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", *(f"a{n}" for n in range(8))]
REGISTERS += [*(f"s{n}" for n in range(2, 12)), *(f"t{n}" for n in range(3, 7))]


def text_of(word: int) -> str | None:
    if word == STEADY:
        return "steady"
    forms, function = INSTRUCTIONS.get(word & 0x7F, []), word >> 12 & 7
    if function >= len(forms):
        return None
    name, count = forms[function]
    zone = ZONES[word >> 25 & 3] if name in ("sync", "exchange") else ""
    operands = ",".join(REGISTERS[word >> shift & 31] for shift in (15, 20, 27)[:count])
    return f"{name}{zone}\t{operands}".rstrip()


class TileDisassembler(gdb.disassembler.Disassembler):  # type: ignore[misc]
    def __call__(self, info: Any) -> Any:
        text = text_of(int.from_bytes(info.read_memory(4), "little"))
        return gdb.disassembler.DisassemblerResult(4, text) if text else None


gdb.disassembler.register_disassembler(TileDisassembler("ipusim"), "riscv:rv32")
