"""Asking a model: requests, replies, faults and tools."""
