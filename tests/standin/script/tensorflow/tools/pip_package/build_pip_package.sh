#!/usr/bin/env bash
# Like the real script, this runs from the root of the tree, and needs wheel and setuptools.
set -e
source tools/python_bin_path.sh
"$PYTHON_BIN_PATH" -c 'import setuptools, wheel'
runfiles=bazel-bin/tensorflow/tools/pip_package/build_pip_package.runfiles/org_tensorflow
"$PYTHON_BIN_PATH" $runfiles/tools/pack.py "$1" $runfiles/tensorflow/core/{libuser_ops.so,wrappers.json}
