"""Joins the stages: a sample to a result, and results to a verdict and reports."""
