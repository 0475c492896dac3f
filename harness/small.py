"""Builds and records the guests of tests/guests/small, each of which shows one kind of stack."""

import re
import subprocess
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from harness import bare, qemu
from harness.files import built
from harness.qemu import Guest
from harness.qprof import Qprof, Stack

SOURCES = bare.SOURCES / "small"


@dataclass(frozen=True)
class Cpu:
    arch: str  # As in qemu-system-ARCH.
    target: str  # clang's name for it.
    gcc: str
    flags: str  # For both compilers.
    machine: str
    code: int
    data: int | None = None  # Where RAM lies apart from the code.


def _x86(arch: str, flags: str) -> Cpu:
    flags += " -mgeneral-regs-only -fcf-protection=none"
    return Cpu(arch, f"{arch}-linux-gnu", "gcc", flags, "-cpu max", 0x200000)


def _cortex_a(flags: str) -> Cpu:
    flags += " -mcpu=cortex-a15 -mfloat-abi=soft"
    machine = "-M virt -cpu cortex-a15"
    return Cpu("arm", "armv7a-none-eabi", "arm-none-eabi-gcc", flags, machine, 0x40200000)


def _cortex_m(flags: str, board: str, code: int = 0) -> Cpu:
    return Cpu(
        "arm", "arm-none-eabi", "arm-none-eabi-gcc", f"-mthumb {flags}", f"-M {board}",
        code, code + 0x20000000,
    )


def _riscv(arch: str, flags: str) -> Cpu:
    flags += " -mcmodel=medany -mno-relax"
    machine = "-M virt -bios none"
    return Cpu(arch, f"{arch}-unknown-elf", "riscv64-unknown-elf-gcc", flags, machine, 0x80000000)


CPUS = {
    "x86_64": _x86("x86_64", "-mno-red-zone"),
    "i386": _x86("i386", "-m32 -mregparm=3"),
    "aarch64": Cpu(
        "aarch64", "aarch64-linux-gnu", "aarch64-linux-gnu-gcc",
        "-mgeneral-regs-only -mstrict-align", "-M virt -cpu cortex-a57", 0x40200000,
    ),
    "arm": _cortex_a("-marm"),
    "thumb": _cortex_a("-mthumb"),
    "m0": _cortex_m("-mcpu=cortex-m0 -mfloat-abi=soft", "microbit"),
    "m3": _cortex_m("-mcpu=cortex-m3 -mfloat-abi=soft", "mps2-an385"),
    "m4f": _cortex_m("-mcpu=cortex-m4 -mfloat-abi=hard", "mps2-an386"),
    "m33f": _cortex_m("-mcpu=cortex-m33 -mfloat-abi=hard", "mps2-an505", 0x10000000),
    "riscv64": _riscv("riscv64", "-march=rv64imac -mabi=lp64"),
    "riscv32": _riscv("riscv32", "-march=rv32imac -mabi=ilp32"),
}

NO_TABLES = " ".join(bare.NO_TABLES)
# What the file offers an unwinder. Only "cfi" has rules for assembly.
VARIANTS = {
    "cfi": "-fomit-frame-pointer -g -DWITH_CFI",
    "c-cfi": "-fomit-frame-pointer -g",
    "fp": f"-fno-omit-frame-pointer {NO_TABLES}",
    "bare": f"-fomit-frame-pointer {NO_TABLES}",
}

# Without tail calls, a guest's stacks are those that its source shows.
FLAGS = (
    "-std=gnu11 -O2 -Wall -Wextra -Werror -ffreestanding -fno-stack-protector -fno-pie"
    " -fno-optimize-sibling-calls -fno-unroll-loops -nostdlib -static"
    " -Wl,--build-id=none,-z,noexecstack,-z,max-page-size=4096"
)


def _compiler(name: str, cpu: Cpu) -> list[str]:
    if name == "clang":
        return ["clang", f"--target={cpu.target}", "-fuse-ld=lld"]
    # Under the older specification, the base instruction set includes the CSR instructions.
    riscv = ["-misa-spec=2.2"] if cpu.arch.startswith("riscv") else []
    return [cpu.gcc, *riscv, "-Wl,--no-warn-rwx-segments"]


def guest(sources: str, build: str, qemu_flags: Sequence[str] = ()) -> Guest:
    """From start.S and the files named in `sources`. It has no console, so no line to wait for.

    `build` is a CPU, a compiler, a variant and any further flags: "m4f gcc cfi -Os".
    """
    cpu_name, compiler, variant, *flags = build.split()
    cpu = CPUS[cpu_name]
    common = f"{FLAGS} {cpu.flags} {VARIANTS[variant]}".split()
    addresses = {"CODE": cpu.code} | ({} if cpu.data is None else {"DATA": cpu.data})
    command = [
        *_compiler(compiler, cpu), *common, *flags,
        *(f"-Wl,--defsym={name}={address:#x}" for name, address in addresses.items()),
        f"-Wl,-T,{SOURCES / 'small.ld'}",
        *(str(SOURCES / name) for name in ("start.S", *sources.split())),
    ]
    if "-msave-restore" in flags:
        where = [cpu.gcc, *cpu.flags.split(), "-print-libgcc-file-name"]
        command.append(subprocess.check_output(where, text=True).strip())
    elf = built(
        f"small-{cpu_name}.elf",
        [*command, *sorted(SOURCES.iterdir())],
        lambda output: subprocess.check_call([*command, "-o", str(output)]),
    )
    return Guest(cpu.arch, elf, (*cpu.machine.split(), *qemu_flags, "-kernel", str(elf)), ready="")


def paths(*patterns: str) -> frozenset[Stack]:
    """Every stack on the way along each pattern, whose frames are words: "main a|b leaf"."""
    stacks: set[Stack] = set()
    for pattern in patterns:
        level: list[Stack] = [()]
        for choices in pattern.split():
            level = [(*stack, name) for stack in level for name in choices.split("|")]
            stacks.update(level)
    return frozenset(stacks)


def _stacks(qprof: Qprof, *flags: str) -> Counter[Stack]:
    """Functions whose names differ only in a final `_NUMBER` count as one."""
    stacks: Counter[Stack] = Counter()
    for stack, count in qprof.folded(*flags).items():
        stacks[tuple(re.sub(r"_\d+$", "", name) for name in stack)] += count
    return stacks


def _listing(stacks: Mapping[Stack, int]) -> str:
    return "\n".join(f"{n:6} {' '.join(stack)}" for stack, n in Counter(stacks).most_common(20))


def check(
    qprof: Qprof, guest: Guest, truth: Collection[Stack], leaves: str, may_be_cut: str = ""
) -> None:
    """Records the guest until it has been seen in each function of `leaves`, and judges it.

    Every stack must be in `truth`, or be marked as cut and be the inner part of one that is.
    In the recording's second half 99% must be whole, leaving aside the cut ones whose outermost
    frame is in `may_be_cut`.
    """
    cut = {("[cut]", *stack[depth:]) for stack in truth for depth in range(len(stack))}
    unexcused = {stack for stack in cut if stack[1] not in may_be_cut.split()}
    # On a busy host, a short recording may end before the guest has got far, or before qprof has
    # given the plugin its rules. That excuses no false stack.
    for seconds in 0.2, 1.5, 10:
        qprof.run(
            "record", "-k", guest.elf, "--sampler", "plugin", "-F", 10000, "-d", seconds,
            "--start-at", "guest_main", "--", *qemu.command(guest, "11.1"),
        )
        stacks = _stacks(qprof)
        false = {stack: n for stack, n in stacks.items() if stack not in truth and stack not in cut}
        if false:
            raise AssertionError(f"of {stacks.total()} stacks, these are false:\n{_listing(false)}")
        late = _stacks(qprof, "--time", f"{seconds / 2},")
        missing = set(leaves.split()) - {stack[-1] for stack in late}
        short = {stack: n for stack, n in late.items() if stack in unexcused}
        if not missing and sum(short.values()) <= 0.01 * late.total():
            return
    if missing:
        raise AssertionError(f"no sample was in {missing}:\n{_listing(late)}")
    raise AssertionError(f"of {late.total()} stacks, these are cut:\n{_listing(short)}")
