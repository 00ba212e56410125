pytest_plugins = ["pytest_tir.plugin"]
