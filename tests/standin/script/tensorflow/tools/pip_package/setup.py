_VERSION = "@VERSION@"

REQUIRED_PACKAGES = [
    "@NUMPY@",
    "protobuf >= 3.9.2",
]
