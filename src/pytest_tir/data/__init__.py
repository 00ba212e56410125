"""Samples, and where they come from: the hubs, a folder or the generators."""
