import sys

REQUIRED_PACKAGES = "@REQUIRED@".splitlines()
REQUIRED_PACKAGES.append("only-on-a-mainframe" if sys.byteorder == "big" else None)
EXTRA_PACKAGES = {"and-cuda": ["nvidia-cudnn-cu12"]}
