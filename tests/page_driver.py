"""Recordings for the tests of the HTML page, and ways to read what it shows."""

import re
from urllib.parse import parse_qsl

import pytest

from harness import bare, sampling
from harness.qemu import Machine
from harness.qprof import Qprof

ROWS = """[...document.querySelectorAll('[data-list=%s] .list-row')].map(row => ({
    ...row.dataset, depth: row.ariaLevel - 1,
    cells: Object.fromEntries([...row.children].map(c => [c.dataset.column, c.textContent]))
}))"""


def record(folder, guest):
    qprof = Qprof(folder)
    flags = sampling.qemu_flags(qprof, "plugin")
    with Machine(guest, "10.0", smp=2, extra=flags) as machine:
        sampling.record_samples(qprof, machine, "plugin", 3000)
    return qprof


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record(tmp_path_factory.mktemp("calls"), bare.guest("calls"))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return record(tmp_path_factory.mktemp("mixed"), bare.guest("mixed"))


def rows(page, name):
    page.settle()
    return page.evaluate(ROWS % name)


def fragment(page):
    page.settle()
    return dict(parse_qsl(page.evaluate("location.hash")[1:]))


def data(page, selector):
    return page.evaluate(f"({{...document.querySelector('{selector}').dataset}})")


def press(page, *keys):
    for key in keys:
        page.call("keyboard.press", key)
    page.settle()


def weights(entries, keys=("self", "total")):
    return sorted((entry["name"], *(int(entry[key]) for key in keys)) for entry in entries)


def numbers(text):
    return [float(word.replace(",", "")) for word in re.findall(r"\b\d[\d,]*(?:\.\d+)?", text)]


def share(part, whole):
    """Either way of rounding a half is right."""
    return pytest.approx(100 * part / whole, abs=0.0501)


def assert_functions_match(page, report):
    shown = rows(page, "functions")
    assert shown and weights(shown) == weights(report["functions"])
    for row in shown:
        total = int(row["total"])
        assert numbers(row["cells"]["total"]) == [total]
        assert numbers(row["cells"]["total-share"]) == [share(total, report["samples"]["selected"])]


def visit_every_view(page):
    for index in range(page.on("[role=tab]", "count")):
        page.call("click", f"[role=tab] >> nth={index}")
        page.settle()
        yield page.on(f"[role=tab] >> nth={index}", "getAttribute", "id")
