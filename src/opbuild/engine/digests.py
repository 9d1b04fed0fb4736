"""Hashing values and files. Locks and build records contain digests, so never change the method."""

import hashlib
import json
from pathlib import Path

# Used in a snapshot in place of a digest, for a path whose content cannot be hashed.
ABSENT = "absent"
NOT_A_FILE = "not a file"
UNREADABLE = "unreadable"

_LENGTH = 32


def digest_of(value: object) -> str:
    """Return the digest of a JSON value."""
    return digest_of_bytes(json.dumps(value, sort_keys=True).encode())


def digest_of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_LENGTH]


def is_digest(text: str) -> bool:
    return len(text) == _LENGTH and not text.strip("0123456789abcdef")


def hash_file(path: str | Path) -> str:
    hasher = hashlib.sha256()
    with open(path, "rb", buffering=0) as stream:
        while chunk := stream.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()[:_LENGTH]
