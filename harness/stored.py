"""Recordings of released formats, which are kept as commented hex listings."""

import re

from harness.files import ROOT


def recording(version: int | str) -> bytes:
    listing = (ROOT / f"tests/data/format-{version}.hex").read_text()
    return bytes.fromhex(re.sub("#.*", "", listing))
