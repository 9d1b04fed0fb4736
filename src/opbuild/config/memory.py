"""Amounts of memory, as people write them."""

import re
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)\s*"
_UNITS = {"k": 1 << 10, "m": MIB, "g": GIB, "t": 1 << 40}
_LEAST_RAM = 64 * MIB


def parse_size(text: str) -> int | None:
    """In bytes. A bare number is MiB, and GB means GiB."""
    match = re.fullmatch(_NUMBER + r"(?:([kmgt])i?b?)?", text.strip().lower())
    return int(float(match[1]) * _UNITS[match[2] or "m"]) if match else None


@dataclass(frozen=True)
class Ram:
    """A number of bytes, or a share of what the machine has."""

    size: int = 0
    share: float = 0.0

    @classmethod
    def parse(cls, value: object) -> "Ram":
        text = str(value).strip()
        if percent := re.fullmatch(_NUMBER + "%", text):
            if not 0 < float(percent[1]) <= 100:
                raise ValueError("a share is above 0% and at most 100%")
            return cls(share=float(percent[1]) / 100)
        if (size := parse_size(text)) is None:
            raise ValueError('write MiB (4096), a size ("6GB", "6 GiB", "6g") or a share ("75%")')
        if size < _LEAST_RAM:
            hint = f'; a bare number is MiB, so perhaps "{text}GB"' if text[-1].isdigit() else ""
            raise ValueError(f"that is less than {_LEAST_RAM // MIB} MiB{hint}")
        return cls(size=size)

    def bytes_of(self, available: int) -> int:
        return self.size or int(available * self.share)
