"""Three ways to sum a projection's input, which give the same sums. `routes` picks the quickest."""
