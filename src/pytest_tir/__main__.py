import sys

from pytest_tir.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
