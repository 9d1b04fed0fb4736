import sys

cuda_version = 0  # placeholder
cuda_wheel_suffix = ''  # placeholder
nvidia_cublas_version = ''  # placeholder

REQUIRED_PACKAGES = "@REQUIRED@".splitlines()
REQUIRED_PACKAGES.append("only-on-a-mainframe" if sys.byteorder == "big" else None)
EXTRA_PACKAGES = {"and-cuda": [f"nvidia-cublas{cuda_wheel_suffix}{nvidia_cublas_version}", f"nvidia-cudnn-cu{cuda_version}"]}
