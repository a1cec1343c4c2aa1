"""Samples from files and data sets, and their encoding as input events."""
