"""What --off-cpu costs where threads switch most, and the flame chart of such a recording."""

import json
import tempfile
from pathlib import Path

from bench import goals, page
from bench.calls import recorded_from_reset
from bench.measure import Effort, alternate, print_table, ratios, spread
from harness import qemu, waiter
from harness.browser import Browser
from harness.qprof import Qprof

ROUND_TRIPS = 20_000
SCRIPT = f"echo ready; while read line; do waiter pingpong {ROUND_TRIPS}; done"
SPANS = 1_000_000


def bounce_seconds(machine: qemu.Machine) -> float:
    machine.write("\n")
    return int(machine.serial.wait_for_line("^bounced in .* ns", new=True).text.split()[2]) / 1e9


def measure_ping_pong(qprof: Qprof, effort: Effort) -> None:
    guest = waiter.guest(SCRIPT)
    with qemu.Machine(guest, "11.1", limit=900) as plain, \
            recorded_from_reset(qprof, guest, "11.1", "--off-cpu") as traced:
        seconds = alternate((plain, traced), bounce_seconds, effort.rounds)
        # Each round trip has four system calls and two switches.
        for _ in range(SPANS // (6 * ROUND_TRIPS) - effort.rounds):
            bounce_seconds(traced)
    speed = goals.at_least("ping-pong, speed", ratios(seconds[plain], seconds[traced]), 0.7, ".2f")
    print(f"{ROUND_TRIPS:,} round trips through two pipes, against a twin without the plugin.\n")
    print_table(("Seconds without", "Speed"), [(spread(seconds[plain], ".2f"), speed)])


def measure_chart(qprof: Qprof, effort: Effort) -> None:
    file = qprof.folder / "page.html"
    qprof.run("html", "--no-source", "-o", file)
    length = qprof.report()["seconds"]
    shares = {"Whole": 0.99, "A tenth": 0.1, "A ten-thousandth": 1e-4}
    with Browser() as browser, browser.open(file, "view=chart&lanes=thread") as tab:
        tab.settle()
        count = tab.evaluate("exactSpans().kind.length")
        ends = iter(range(1, 1000))

        def redraw(title: str) -> float:
            end = length * (0.995 - next(ends) / 1e5)
            shown = f"{end - shares[title] * length:.6f},{end:.6f}"
            return page.redraw(tab, json.dumps({"range": shown}))

        times = alternate(tuple(shares), redraw, effort.rounds)
    spans = goals.at_least("spans", count, SPANS, ",.0f")
    print(f"\nMilliseconds until the flame chart of {spans} spans shows another range.\n")
    print_table(tuple(shares), [[goals.at_most(f"chart, {title.lower()}, ms", each, 100, ",.0f")
                                 for title, each in times.items()]])


def run(effort: Effort) -> None:
    with tempfile.TemporaryDirectory() as folder:
        qprof = Qprof(Path(folder))
        measure_ping_pong(qprof, effort)
        measure_chart(qprof, effort)
