"""The lines that the guest prints are kept with their times."""

import shlex
import signal

from harness import bare, qemu, sampling

AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"


def lines(qprof):
    return qprof.report("--console")["console"]


def record(qprof, before, *flags):
    """The script prints as the guest would, while a guest idles."""
    guest = shlex.join(["qemu-system-x86_64", *qemu.command(bare.guest("idle"))[1:]])
    script = f"{guest} >/dev/null & echo early; {AWAIT_GO}; {before}; wait"
    with qprof.start("record", "--start-on", "^begin", "--stop-on", "^end", *flags,
                     "--", "sh", "-c", script) as run:
        run.stderr.wait_for("waiting for")
        run.stdout.wait_for("early")
        (qprof.folder / "go").touch()
        assert run.wait() == 0, run.stderr.text
    return run


def test_lines_are_kept_as_text_with_their_times(qprof):
    odd = r"printf 'caf\303\251 \377\r\n\033[1;31mred\033[0m\ttext\n%02000d\n' 7"
    record(qprof, f"echo begin; {odd}; sleep 0.3; echo end; sleep 0.01; echo late")
    begin, accent, red, long, end, *later = lines(qprof)
    # Lines that are read together have one time.
    assert all(line["seconds"] == end["seconds"] for line in later)
    assert (begin["text"], red["text"], end["text"]) == ("begin", "red text", "end")
    assert accent["text"].startswith("café ") and "\r" not in accent["text"]
    assert long["text"] == "0" * 1000 + "..."
    assert 0.25 < end["seconds"] - long["seconds"] <= qprof.report()["workload"]["seconds"]


def test_a_flag_leaves_them_out_of_the_file(qprof):
    said = record(qprof, "echo begin; echo $((6 * 7))x; sleep 0.1; echo end", "--no-console")
    assert "42x" in said.stdout.text
    assert not qprof.report("--console").get("console")


def test_the_limit_is_told(qprof):
    said = record(qprof, "echo begin; seq 100100; sleep 0.1; echo end")
    assert "more than the 100,000 lines" in said.stderr.text
    assert "100099" in said.stdout.text
    assert len(lines(qprof)) <= 100_000


def test_lines_of_a_running_guests_log(boot, qprof):
    machine = boot(bare.guest("idle"), "11.1")
    log = qprof.folder / "serial.log"
    log.write_text("old\n")
    with qprof.start("record", "--qmp", machine.qmp, "--watch", log) as run:
        sampling.wait_for_report(qprof, lambda report: report["samples"]["total"])
        with log.open("a") as file:
            file.write("new\n")
        sampling.wait_for_report(qprof, lambda _: lines(qprof))
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0
    assert [line["text"] for line in lines(qprof)] == ["new"]
