"""Files without symbols: functions named by their start, and debug files from debuginfod."""

import http.server
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from harness import bare, bounds, sampling, symbols, truth
from harness.files import ROOT

# Between them: switches, tail calls, very large frames, and functions too long for a Thumb branch.
SOURCES = [ROOT / "src" / name for name in (
    "arch/arm/a64_decode.c", "unwind/rules/scan_exit.c", "unwind/tables/cfi_program.c")]


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64", "riscv64", "arm", "thumb", "m0"])
def test_bounds_agree_with_the_symbols_before_stripping(qprof, cpu):
    library = bounds.library(cpu, SOURCES)
    for with_tables in True, False:
        score = bounds.score(qprof, library, with_tables)
        exact = with_tables and cpu not in ("arm", "thumb", "m0")
        assert score.right >= (1 if exact else 0.95) and score.wrong <= 0.01, (with_tables, score)


class Server(http.server.ThreadingHTTPServer):
    """A debuginfod that answers every request alike, once it is allowed to."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status, self.body = 404, b""
        self.paths = []
        self.may_answer = threading.Event()
        self.may_answer.set()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body)))
        self.end_headers()
        self.wfile.write(self.server.body)


@pytest.fixture
def server(tmp_path):
    with Server() as running:
        running.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{running.server_port}",
                       "DEBUGINFOD_CACHE_PATH": str(tmp_path / "cache"),
                       "DEBUGINFOD_TIMEOUT": "0", "no_proxy": "*"}
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.may_answer.set()
        running.shutdown()


@pytest.fixture
def guest(tmp_path):
    """Its file lies in the test's folder as `kernel`, stripped, and as `kernel.debug`."""
    guest = bare.guest("calls", "cfi")
    subprocess.check_call(["llvm-objcopy", "--strip-all", guest.elf, tmp_path / "kernel"])
    subprocess.check_call(["objcopy", "--only-keep-debug", guest.elf, tmp_path / "kernel.debug"])
    return guest


def start_recording(qprof, machine, *flags, env=None):
    return qprof.start("record", "-k", "kernel", *flags, "--qmp", machine.qmp, "--sampler", "gdb",
                       env=env)


def wait_for_samples(qprof, recording):
    recording.stderr.wait_for("sampling with")
    return sampling.wait_for_report(
        qprof, lambda report: report["samples"]["total"] >= 100
        and report["functions"][0]["name"].startswith("kernel+0x"))


def names(report):
    return [row["name"] for row in report["functions"]]


def test_every_view_names_functions_by_their_start(boot, qprof, guest, server):
    machine = boot(guest)
    with start_recording(qprof, machine) as recording:
        wait_for_samples(qprof, recording)
        recording.send_signal(signal.SIGINT)
        assert recording.wait() == 0
    real = {f"kernel+{function.start:#x}": function for function in symbols.functions(guest.elf)}
    report = qprof.report()
    hottest = names(report)[0]
    assert "kernel has no symbols" in report["hints"][0]
    assert names(qprof.report("-k", guest.elf))[0] == real[hottest].name
    assert names(qprof.report("--symbol-dir", "."))[0] == real[hottest].name
    assert hottest in {name for stack in qprof.folded("--focus", hottest) for name in stack}
    assert re.search(r"kernel\+0x", qprof.run("dump", "-k", "kernel", "--qmp", machine.qmp).stdout)

    never_ran = next(name for name, function in real.items()
                     if function.name.startswith("shares_") and function.size > 16)
    for name in hottest, never_ran:
        annotation = json.loads(qprof.run("annotate", "--json", name).stdout)
        addresses = [int(row["address"], 16) for row in annotation["rows"] if row.get("address")]
        assert annotation["name"] == name
        assert 0 < real[name].size - (max(addresses) - min(addresses)) < 16

    server.status, server.body = 200, (qprof.folder / "kernel.debug").read_bytes()
    fetched = json.loads(qprof.run("report", "--json", env=server.env).stdout)
    assert names(fetched)[0] == real[hottest].name and fetched["hints"] == []
    assert ".c" in qprof.run("annotate", real[hottest].name, env=server.env).stdout


def test_sampling_goes_on_while_the_server_is_silent(boot, qprof, guest, server):
    server.status, server.body = 200, (qprof.folder / "kernel.debug").read_bytes()
    server.may_answer.clear()
    folder = qprof.folder / "programs"
    folder.mkdir()
    shutil.copy("/bin/ls", folder)
    machine = boot(guest)
    with start_recording(qprof, machine, "--symbol-dir", folder, "-k", "/bin/cat",
                         env=server.env) as recording:
        wait_for_samples(qprof, recording)
        recording.send_signal(signal.SIGINT)
        server.may_answer.set()
        assert recording.wait() == 0
    report = qprof.report()
    assert not any(name.startswith("kernel+") for name in names(report))
    assert truth.true_share("calls", qprof.folded()) > 0.9
    assert not any("no symbols" in warning for warning in report["warnings"])
    notes = subprocess.check_output(["readelf", "-n", guest.elf], text=True)
    assert server.paths == [f"/buildid/{re.search('Build ID: (.*)', notes)[1]}/debuginfo"]


def test_ctrl_c_ends_the_wait_for_a_server_and_keeps_the_recording(boot, qprof, guest, server):
    server.may_answer.clear()
    with start_recording(qprof, boot(guest), env=server.env) as recording:
        wait_for_samples(qprof, recording)
        recording.send_signal(signal.SIGINT)
        recording.stderr.wait_for("waiting for debug files")
        recording.send_signal(signal.SIGINT)
        assert recording.wait() == 0
        recording.stderr.wait_for("wrote ")
    assert names(qprof.report())[0].startswith("kernel+0x")


def test_the_harness_drops_the_servers_of_whoever_runs_it(server):
    script = "import harness, subprocess; subprocess.run('env')"
    seen = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True,
                                   env=os.environ | server.env)
    assert "no_proxy=*" in seen and "DEBUGINFOD_" not in seen


def symbolize(qprof, guest, env):
    """Names an address in each of two stripped files, and returns what was said of debuginfod."""
    start = symbols.functions(guest.elf)[-1].start
    header = subprocess.check_output(["readelf", "-h", "/bin/ls"], text=True)
    entry = int(re.search(r"Entry point address: *(\w+)", header)[1], 16)
    result = qprof.run("symbolize", "-k", "kernel", "-k", "/bin/ls@0x40000000", hex(start + 1),
                       hex(0x40000000 + entry), env=env)
    assert f"kernel+{start:#x}" in result.stdout and f"ls+{entry:#x}" in result.stdout
    return [line for line in result.stderr.splitlines() if "debuginfod" in line.lower()]


def test_a_file_that_no_server_has_is_no_failure(qprof, guest, server):
    assert symbolize(qprof, guest, server.env) == []
    assert len(server.paths) == 2


def test_a_dead_server_is_reported_once(qprof, guest, server):
    server.shutdown()
    server.server_close()
    [warning] = symbolize(qprof, guest, server.env)
    assert "debuginfod failed (Connection refused)" in warning


def test_a_silent_server_is_given_up(qprof, guest, server):
    server.may_answer.clear()
    del server.env["DEBUGINFOD_TIMEOUT"]
    [warning] = symbolize(qprof, guest, server.env)
    assert "debuginfod failed (Connection timed out)" in warning
    assert len(set(server.paths)) == 1


def test_a_file_of_another_build_gives_no_names(qprof, guest, server):
    server.status, server.body = 200, bare.build("fp").read_bytes()
    assert "no debug file of that build" in symbolize(qprof, guest, server.env)[0]


def test_a_library_that_cannot_be_loaded_is_reported(qprof, guest, server):
    (qprof.folder / "libdebuginfod.so.1").touch()
    [warning] = symbolize(qprof, guest, server.env | {"LD_LIBRARY_PATH": str(qprof.folder)})
    assert "libdebuginfod1" in warning and server.paths == []
