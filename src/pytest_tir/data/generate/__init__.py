"""Draws fresh samples for the 13 tasks, with answers that are true by construction."""
