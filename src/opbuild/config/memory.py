"""Amounts of memory, as people write them."""

import re
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)\s*"
_UNITS = {"k": 1 << 10, "m": MIB, "g": GIB, "t": 1 << 40}
_LEAST_RAM = 64 * MIB


def parse_size(text: str) -> int | None:
    """Return a size in bytes, or None if it is not one. A bare number is MiB, and GB is GiB."""
    match = re.fullmatch(_NUMBER + r"(?:([kmgt])i?b?)?", text.strip().lower())
    if not match:
        return None
    number, unit = match.groups(default="m")
    return int(float(number) * _UNITS[unit])


@dataclass(frozen=True)
class Ram:
    """A number of bytes, or a share of what the machine has."""

    size: int = 0
    share: float = 0.0

    @classmethod
    def parse(cls, value: object) -> "Ram":
        """Read the value of `build.ram`, or raise a ValueError that says what to write."""
        text = str(value).strip()
        percentage = re.fullmatch(_NUMBER + "%", text)
        if percentage:
            percent = float(percentage[1])
            if not 0 < percent <= 100:
                raise ValueError("a share is above 0% and at most 100%")
            return cls(share=percent / 100)
        size = parse_size(text)
        if size is None:
            raise ValueError('write MiB (4096), a size ("6GB", "6 GiB", "6g") or a share ("75%")')
        if size < _LEAST_RAM:
            message = f"that is less than {_LEAST_RAM // MIB} MiB"
            if text[-1].isdigit():
                message += f'; a bare number is MiB, so perhaps "{text}GB"'
            raise ValueError(message)
        return cls(size=size)

    def bytes_of(self, available: int) -> int:
        """Return the amount in bytes, on a machine that has `available` bytes."""
        return self.size or int(available * self.share)
