"""How much of its speed a guest keeps while its instructions are counted."""

import tempfile
import time
from pathlib import Path

from bench import goals
from bench.measure import Effort, alternate, print_table, ratios
from harness import bare, qemu, truth
from harness.process import Output
from harness.qprof import Qprof

# Time for the guest to boot, and for QEMU to translate its workload.
WARM_UP_SECONDS = 0.5
RUN_LENGTH = 0.4  # The part of --seconds that a run takes.


def last_stretch(serial: Output, seconds: float) -> truth.Timing:
    return truth.timing(serial, start=serial.lines[-1].time - seconds)


def measure_row(guest: qemu.Guest, version: str, cpus: int, effort: Effort) -> list[str]:
    seconds = WARM_UP_SECONDS + effort.seconds

    def speed(counted: bool) -> float:
        if not counted:
            with qemu.Machine(guest, version, smp=cpus) as machine:
                time.sleep(seconds)
                return last_stretch(machine.serial, effort.seconds).speed
        command = qemu.command(guest, version, cpus)
        with tempfile.TemporaryDirectory() as folder, Qprof(Path(folder)).start(
            "record", "-e", "instructions", "-d", seconds, "--", *command
        ) as record:
            if record.wait() != 0:
                raise RuntimeError(f"counting failed:\n{record.stderr.text}")
        return last_stretch(record.stdout, effort.seconds).speed

    speeds = alternate((False, True), speed, effort.rounds)
    kept = ratios(speeds[True], speeds[False])
    case = f"QEMU {version}, -smp {cpus}, speed"
    return [version, str(cpus), goals.at_least(case, kept, 0.7, ".2f")]


def run(effort: Effort) -> None:
    effort = Effort(effort.halved().rounds, RUN_LENGTH * effort.seconds)
    guest = bare.guest("phases", "fp")
    print(
        f"The {guest.arch} phases guest, against the same round's run without the plugin; "
        f"median (range) of {effort.rounds} runs of {effort.seconds:g} s.\n"
    )
    print_table(
        ("QEMU", "vCPUs", "Speed kept"),
        (measure_row(guest, version, cpus, effort) for version in qemu.VERSIONS for cpus in (1, 2)),
    )
