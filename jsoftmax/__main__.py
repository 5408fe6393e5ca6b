"""`python -m jsoftmax`."""

from jsoftmax.cli import main

main()
