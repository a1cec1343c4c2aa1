"""What runs in the child interpreter. Only `main` may be imported before Lava has been adapted."""
