# Sourced by the scripts beside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# install_opbuild NAME REQUIREMENT: this checkout, in the venv .tools/NAME, first on PATH.
install_opbuild() {
  local venv=$PWD/.tools/$1 python=${PYTHON:-python3}
  local stamp="$venv $(cksum < pyproject.toml)"
  if [[ ! -f $venv/stamp || $(< "$venv/stamp") != "$stamp" ]]; then
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' || {
      echo "opbuild needs Python 3.10 or later; name one with PYTHON=." >&2
      exit 4
    }
    echo "Installing opbuild into .tools/$1" >&2
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$2"
    echo "$stamp" > "$venv/stamp"
  fi
  PATH=$venv/bin:$PATH
}
