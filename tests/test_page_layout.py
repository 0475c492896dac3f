"""The page stays readable: in a narrow window, with long names, and with narrow frames."""

import page_driver
import pytest
from page_driver import visit_every_view

from harness import synthetic

calls = page_driver.calls
mixed = page_driver.mixed


def test_instructions_without_a_line_stand_under_none(show, calls):
    listing = show(calls).evaluate("""listingOf({lines: [{}], places: [], rows: [
        {kind: 'source', text: 'i++', parent: null, lineIndex: 0},
        {kind: 'instruction', text: 'inc', parent: 0, lineIndex: null},
        {kind: 'instruction', text: 'mov', parent: null, lineIndex: null},
        {kind: 'instruction', text: 'jmp', parent: null, lineIndex: null},
    ]}).map(row => row.text)""")
    assert listing == ["i++", "inc", "(no line)", "mov", "jmp"]


def test_the_flame_graphs_root_stays_in_sight_when_the_window_shrinks(show, qprof):
    synthetic.write_recording(qprof.data, 4_000, 500)
    page = show(qprof)
    page.call("setViewportSize", {"width": 900, "height": 450})
    page.settle()
    top, room, whole = page.evaluate(
        "[flameGraph.rowTop(0), flameGraph.scroller.clientHeight, flameGraph.extent.offsetHeight]")
    assert 0 <= top < room < whole


CLIPPED = """[...document.querySelectorAll('.panel:not([hidden]) [data-column=name]')]
    .filter(cell => cell.closest('.panes-aside, [data-list=samples]') === null)
    .flatMap(cell => [cell, ...cell.querySelectorAll('.verdict-name > *')])
    .filter(cell => cell.scrollWidth > cell.clientWidth).map(cell => cell.textContent)"""


@pytest.mark.parametrize("diff", [False, True])
def test_names_and_code_have_room_at_900_pixels(show, calls, mixed, diff):
    command = ("diff", calls.data, mixed.data, "--html") if diff else ()
    page = show(calls, *command, range="0.01,0.2")
    page.call("setViewportSize", {"width": 900, "height": 700})
    for tab in visit_every_view(page):
        assert page.evaluate("document.documentElement.scrollWidth") == 900, tab
        assert page.evaluate(CLIPPED) == [], tab
        box = page.on("#search", "boundingBox")
        page.call("fill", "#search", "c")
        assert page.on("#search", "boundingBox") == box, tab
        page.call("fill", "#search", "")
        if tab == "tab-source":
            assert page.on(".list-head [data-column=code]", "boundingBox")["x"] < 450


def test_a_name_loses_its_scopes_first(show, calls):
    fitted = show(calls).evaluate("""[40, 25, 14, 8].map(room => fitText(
        {measureText: text => ({width: text.length})},
        'Kernel::Memory::Region::map_page', room))""")
    assert fitted == [
        "Kernel::Memory::Region::map_page", "…Memory::Region::map_page", "…map_page", "…map_pa…"]
    parts = show(calls).evaluate("scopesAndName('A::B<C::D>::f(E::F)').map(p => p.textContent)")
    assert parts == ["A::B<C::D>", "::f(E::F)"]


def test_frames_under_a_pixel_are_drawn_together(show, qprof):
    synthetic.write_recording(qprof.data, 20_000, 5_000)
    page = show(qprof, inverted=1)
    whole, boxes = page.evaluate("""flameGraph.rows.slice(0, 2).map(
        row => row.map(({width, narrow}) => [width, narrow?.length ?? 0]))""")
    assert sum(width for width, _ in boxes) == pytest.approx(whole[0][0])
    assert any(count > 1 for _, count in boxes)
    assert all(width >= 1 for width, _ in boxes[:-1])
