"""Fixtures over the harness package; docs/internals/development.md shows their use."""

import contextlib
from urllib.parse import urlencode

import pytest

from harness.browser import Browser
from harness.kvm_host import KvmHost
from harness.qemu import Machine
from harness.qprof import Qprof


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true",
                     help="rewrite tests/golden with what qprof prints now")


@pytest.fixture
def qprof(tmp_path):
    return Qprof(tmp_path)


@pytest.fixture
def qprofiler(tmp_path):
    return Qprof(tmp_path, "qprofiler")


@pytest.fixture
def boot():
    """Takes Machine's arguments. The machines end with the test."""
    with contextlib.ExitStack() as machines:
        yield lambda *arguments, **options: machines.enter_context(Machine(*arguments, **options))


@pytest.fixture(scope="session")
def browser():
    with Browser() as chromium:
        yield chromium


@pytest.fixture
def show(browser, tmp_path):
    """Writes a page and opens it. However it is then used, it may neither fetch nor fail."""
    file = tmp_path / "page.html"
    pages = []
    with contextlib.ExitStack() as stack:
        def open_page(qprof, *command, **state):
            qprof.run(*(command or ["html"]), "-o", file)
            pages.append(stack.enter_context(browser.open(file, urlencode(state))))
            pages[-1].call("waitForSelector", "body[data-ready]")
            return pages[-1]

        yield open_page
        for page in pages:
            assert page.errors == []
            assert {url.partition("#")[0] for url in page.requests} == {file.as_uri()}


@pytest.fixture(scope="session")
def kvm_hosts():
    """Each worker boots a host when it first needs one, and again only if that one has died."""
    hosts = {}
    with contextlib.ExitStack() as cleanup:
        def living(arch):
            if arch not in hosts or not hosts[arch].alive:
                hosts[arch] = cleanup.enter_context(KvmHost(arch))
            return hosts[arch]

        yield living


@pytest.hookimpl(hookwrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    outcome = yield
    host = pyfuncitem.funcargs.get("kvm")
    if outcome.excinfo and host and host.lost_a_guest():
        raise RuntimeError("the KVM host lost a guest") from outcome.excinfo[1]


def lend(host):
    yield host
    host.reset()
    print(host.console.stdout.text, end="")


@pytest.fixture
def kvm(kvm_hosts):
    """The emulated x86-64 KvmHost. What the test starts in it ends with the test."""
    yield from lend(kvm_hosts("x86_64"))


@pytest.fixture
def kvm_arm64(kvm_hosts):
    yield from lend(kvm_hosts("aarch64"))
