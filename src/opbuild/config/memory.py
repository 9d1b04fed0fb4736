"""Parses memory sizes such as "6GB" and "75%"."""

import re
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?)\s*"
_UNITS = {"k": 1 << 10, "m": MIB, "g": GIB, "t": 1 << 40}
_MIN_RAM = 64 * MIB


def parse_size(text: str) -> int | None:
    """Parse a size to bytes, or return None if invalid. No unit means MiB, and GB means GiB."""
    match = re.fullmatch(_NUMBER + r"(?:([kmgt])i?b?)?", text.strip().lower())
    if not match:
        return None
    number, unit = match.groups(default="m")
    return int(float(number) * _UNITS[unit])


@dataclass(frozen=True)
class Ram:
    """A number of bytes, or a fraction of the machine's memory."""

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
                raise ValueError("a percentage must be above 0% and at most 100%")
            return cls(share=percent / 100)
        size = parse_size(text)
        if size is None:
            raise ValueError(
                'write MiB (4096), a size ("6GB", "6 GiB", "6g") or a percentage ("75%")'
            )
        if size < _MIN_RAM:
            message = f"that is less than {_MIN_RAM // MIB} MiB"
            if text[-1].isdigit():
                message += f'; a number without a unit is MiB, so perhaps "{text}GB"'
            raise ValueError(message)
        return cls(size=size)

    def bytes_of(self, available: int) -> int:
        """Return the amount in bytes, on a machine with `available` bytes of memory."""
        return self.size or int(available * self.share)
