"""Amounts of memory, as people write them."""

import re
from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,15})?)\s*(%|[kmgt](?:i?b|i)?)?", re.IGNORECASE)
_UNITS = {"k": 1 << 10, "m": MIB, "g": GIB, "t": 1 << 40}
_LEAST = 64 * MIB


@dataclass(frozen=True)
class Ram:
    """A number of bytes, or a share of what the machine has."""

    size: int = 0
    share: float = 0.0

    @classmethod
    def parse(cls, value: object) -> "Ram":
        match = _AMOUNT.fullmatch(str(value).strip())
        if not match:
            raise ValueError('write MiB (4096), a size ("6GB", "6 GiB", "6g") or a share ("75%")')
        number, unit = float(match[1]), (match[2] or "m")[0].lower()
        if unit == "%":
            if not 0 < number <= 100:
                raise ValueError("a share is above 0% and at most 100%")
            return cls(share=number / 100)
        if (size := int(number * _UNITS[unit])) < _LEAST:
            hint = "" if match[2] else f'; a bare number is MiB, so perhaps "{match[1]}GB"'
            raise ValueError(f"that is less than {_LEAST // MIB} MiB{hint}")
        return cls(size=size)

    def bytes_of(self, available: int) -> int:
        return self.size or int(available * self.share)
