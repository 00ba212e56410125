"""The `tir` command, `tir init` and `pytest_tir.run`."""
