"""Training from a recipe: one loop, and a route for each kind of model."""
