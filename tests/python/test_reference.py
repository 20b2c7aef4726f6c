"""The records of the reference model, against QEMU's registers after each instruction."""

import os
import random
import re
import subprocess

import pytest
from tile_programs import EXIT, assemble

import ipusim
from ipusim.reference import Tile

ARITHMETIC = "add sub sll slt sltu xor srl sra or and mul mulh mulhsu mulhu div divu rem remu"


def random_source(dice):
    lines = ["la x31, data", *(f"li x{number}, {dice.getrandbits(32)}" for number in range(1, 31))]
    for _ in range(400):
        d, a, b = (f"x{dice.randrange(31)}" for _ in range(3))
        choices = [
            f"{dice.choice(ARITHMETIC.split())} {d}, {a}, {b}",
            f"{dice.choice(['addi', 'xori', 'sltiu'])} {d}, {a}, {dice.randrange(-2048, 2048)}",
            f"{dice.choice(['lb', 'lhu', 'lw', 'sb', 'sh', 'sw'])} {d}, {dice.randrange(60)}(x31)",
            f"{dice.choice(['beq', 'blt', 'bgeu'])} {a}, {b}, 1f; auipc {d}, 5; 1:",
        ]
        lines.append(dice.choice(choices))
    return "\n".join([*lines, "li a0, 0", EXIT, ".data", "data: .zero 64"])


@pytest.mark.parametrize("seed", range(5))
def test_the_records_agree_with_qemu(seed, tmp_path):
    program = assemble(tmp_path, random_source(random.Random(seed)))
    # QEMU 8.1 renamed this setting, and each version ignores the other's variable.
    stepping = os.environ | {"QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"}
    subprocess.run(["qemu-riscv32", "-d", "cpu,nochain", "-D", tmp_path / "log", program], env=stepping, check=True)
    states = [
        (int(text.split()[0], 16), [int(value, 16) for value in re.findall(r"x\d+/\w+ +(\w{8})", text)])
        for text in re.split(r"(?m)^ pc ", (tmp_path / "log").read_text())[1:]
    ]
    records = list(Tile(program))
    assert [record.pc_rdata for record in records] == [pc for pc, _ in states]
    assert [record.order for record in records] == list(range(len(states)))
    memory = {}
    for record, (_, before), (next_pc, after) in zip(records, states, states[1:], strict=False):
        assert record.pc_wdata == next_pc
        assert (record.rs1_rdata, record.rs2_rdata) == (before[record.rs1_addr], before[record.rs2_addr])
        before[record.rd_addr] = record.rd_wdata
        assert before == after
        for lane in range(record.mem_wmask.bit_count()):
            memory[record.mem_addr + lane] = record.mem_wdata >> 8 * lane & 0xFF
        loaded = bytes(memory.get(record.mem_addr + lane, 0) for lane in range(record.mem_rmask.bit_count()))
        assert record.mem_rdata == int.from_bytes(loaded, "little")
    assert len(memory) > 30


def test_workers_floats_and_syncs_are_steps_too(tmp_path):
    source = """la t0, 1f; li t1, 2; .insn r4 0x0b, 0, 0, x0, t0, x0, t1
        .insn r4 0x0b, 3, 0, x0, x0, x0, x0
        li a0, 5; li a7, 93; ecall
        1: addi a1, a1, 1; fcvt.s.w f3, a1; .insn r4 0x0b, 2, 0, x0, x0, x0, x0"""
    records = list(Tile(assemble(tmp_path, source)))
    floats = [(record.context, record.frd_addr, record.frd_wdata) for record in records if record.frd_wvalid]
    assert floats == [(1, 3, 0x3F800000), (2, 3, 0x40000000)]
    assert sum(record.sync for record in records) == 1
    assert (records[-1].halt, records[-1].trap, records[-1].exit_code) == (1, 0, 5)


def test_a_fault_halts_the_tile_and_bad_arguments_are_refused(tmp_path):
    tile = Tile(assemble(tmp_path, "li a0, 8\nlw a0, (a0)"))
    last = list(tile)[-1]
    assert (last.order, last.trap, last.rd_addr, tile.register(10)) == (1, 1, 0, 8)
    assert "0x8" in tile.fault
    for action, complaint in [
        (tile.step, "halted"),
        (lambda: tile.read(0, 4), "memory"),
        (lambda: tile.register(65), "65"),
        (lambda: tile.set_register(1, -1), "-1"),
        (lambda: tile.load(tmp_path / "absent.elf"), "absent.elf"),
        (lambda: Tile(machine="mk7"), "mk7"),
    ]:
        with pytest.raises(ipusim.InputError, match=complaint):
            action()
    tile.start(last.pc_rdata)
    tile.set_register(10, last.pc_rdata)
    assert tile.step().rd_wdata == last.insn


def test_the_console_keeps_zero_bytes(tmp_path):
    source = 'li a0, 1; la a1, 1f; li a2, 4; li a7, 64; ecall; li a7, 93; ecall; 1: .ascii "a\\0bc"'
    tile = Tile(assemble(tmp_path, source))
    list(tile)
    assert (tile.console(), tile.console()) == (b"a\0bc", b"")
