"""Three ways to the same sums: one for depthwise projections, and two between which `routes` picks."""
