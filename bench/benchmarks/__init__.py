"""The speed benchmarks behind `bench speed`: workloads, peers, and how both are timed."""
