"""The entry point of `python -m skerry`."""

from skerry.cli.main import main

main()
