"""Grids of models, T, profiles, mappings and MER, simulating once for each distinct simulation."""
