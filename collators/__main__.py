"""`python -m collators`, which is also what `torchrun -m collators` runs."""

from collators.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
