"""The run folder, its migrations and the official format."""
