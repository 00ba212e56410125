import sys

from pytest_tir.cli import main

if __name__ == "__main__":
    sys.exit(main())
