"""Which rank maps which split: the plan of rank 0, and work stealing."""
