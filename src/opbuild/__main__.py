"""`python -m opbuild`."""

from opbuild.cli.main import main

main()
