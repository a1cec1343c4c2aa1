"""Simulate, map and price spiking networks for Loihi-style chips."""
