"""`python -m glassgrad`."""

from glassgrad.cli import main

main()
