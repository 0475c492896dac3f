"""Recordings written record by record, for what `qprof record` would never write.

docs/reference/file-format.md lists each record's fields.
"""

import struct
import zlib
from collections.abc import Mapping

(STRINGS, SETUP, WARNINGS, IMAGES, PAGES, LOCATIONS, NAMES, STACKS, SAMPLES, MARKS, TOTALS,
 END) = range(12)
X86_64 = 2
LABELS = 7
WEIGHTED = 8


def numbers(*values: int) -> bytes:
    """As LEB128 that reads the same signed and unsigned, so none may be negative."""
    result = bytearray()
    for value in values:
        while value >= 0x40:
            result.append(value & 0x7F | 0x80)
            value >>= 7
        result.append(value)
    return bytes(result)


def zstd_zeros(size: int) -> bytes:
    """A zstd frame of a few bytes for each 128 KiB."""
    blocks = [1 << 17] * (size >> 17)
    return b"\x28\xb5\x2f\xfd\xc0\x38" + struct.pack("<Q", size) + b"".join(
        struct.pack("<I", block << 3 | 2 | (number == len(blocks)))
        for number, block in enumerate(blocks, 1)
    )


class Recording:
    """Starts with a setup and one image. Numbers count as in the file."""

    def __init__(self, sampler: str = "plugin", event: str = "time") -> None:
        self._pieces: list[tuple[int, int, bytearray]] = []
        self._strings: dict[str, int] = {}
        texts = [self.string(text) for text in (sampler, "x86_64", "10.0.0", "tcg", event, "fp")]
        rate = struct.unpack("<Q", struct.pack("<d", 1000))[0]
        self.add(SETUP, numbers(*texts, 0, rate, 0))
        self.add(IMAGES, numbers(0, self.string("kernel"), 0, 0, 1, 0))
        self.locations = 0

    def add(self, kind: int, records: bytes, encoding: int = 0) -> None:
        if not self._pieces or self._pieces[-1][:2] != (kind, encoding):
            self._pieces.append((kind, encoding, bytearray()))
        self._pieces[-1][2].extend(records)

    def string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings) + 1
            self.add(STRINGS, text.encode() + b"\0")
        return self._strings[text]

    def add_functions(self, names: list[str], page: int = 0, inlined: int = 0) -> None:
        """A location in each, 16 bytes apart, under that many inlined frames."""
        file = self.string("kernel.c")
        strings = [self.string(name) for name in names]
        self.add(LOCATIONS, numbers(16, page, 0, X86_64) * len(names))
        for name in strings:
            frames = numbers(file, file, 1) * inlined + numbers(name, file, 2)
            self.add(NAMES, numbers(self.locations, 1, 16 * self.locations + 16, inlined + 1, 4))
            self.add(NAMES, frames)
            self.locations += 1

    def add_chain(self, depth: int) -> None:
        """That many stacks, each one deeper, that go round the locations."""
        self.add(STACKS, numbers(0, 0, 0))
        self.add(STACKS, b"".join(numbers(i % self.locations, 1) for i in range(1, depth)))

    def add_labels(self, labels: Mapping[str, object], cpu: int = 0) -> None:
        """They come before the sample that bears them."""
        texts = [self.string(str(text)) for label in labels.items() for text in label]
        self.add(SAMPLES, numbers(cpu << 4 | LABELS, len(labels), *texts))

    def add_sample(self, stack: int, cpu: int = 0, after_us: int = 1000, weight: int = 1) -> None:
        self.add(SAMPLES, numbers(cpu << 4 | WEIGHTED, after_us, stack, weight))

    def finish(self, elapsed_ns: int = 10**9) -> bytes:
        self.add(TOTALS, numbers(elapsed_ns, 0, 0))
        self.add(END, b"")
        file = bytearray(b"\x89QPROF\r\n\1\0\0\0")
        checksum = zlib.crc32(file)
        for kind, encoding, body in self._pieces:
            piece = struct.pack("<BBI", kind, encoding, len(body)) + body
            checksum = zlib.crc32(piece, checksum)
            file += piece + struct.pack("<I", checksum)
        return bytes(file)
