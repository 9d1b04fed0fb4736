"""Reading fat binaries. The end-to-end test_gpu_code.py reads those of a real nvcc."""

import struct

import pytest

from opbuild.tools.cxx import elf, fatbin


def fat_binary(*entries):
    body = b""
    for kind, capability, flags in entries:
        body += struct.pack("<HHIQ12xI8xQ16x8x", kind, 0x101, 64, 8, capability, flags)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


TWO = fat_binary((2, 80, 0x11), (1, 90, 0x102011)) + bytes(8) + fat_binary((2, 100, 0x1200011))


@pytest.mark.parametrize(
    ("section", "names"), [(TWO, {"sm_80", "compute_90a", "sm_100f"}), (TWO[:40], set())]
)
def test_each_entry_is_read_and_damage_gives_none(tmp_path, monkeypatch, section, names):
    monkeypatch.setattr(elf, "section_data", lambda path, names: [section])
    assert set(map(str, fatbin.gpu_code(tmp_path))) == names
