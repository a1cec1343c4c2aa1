"""Lava as a back end and as a check. Importing this package imports neither Lava nor torch."""
