import subprocess

EXIT = "li a7, 93\necall\n"


def assemble(folder, source):
    """Builds assembly, whose first line is the entry, and returns the ELF file's path."""
    path = folder / "program.elf"
    command = ["clang", "--target=riscv32", "-march=rv32imf", "-mno-relax", "-fuse-ld=lld", "-nostdlib", "-xassembler"]
    subprocess.run([*command, "-", "-o", path], input=f".globl _start\n_start:\n{source}\n", text=True, check=True)
    return path
