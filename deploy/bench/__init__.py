"""The benchmarks: experiments that drive the testbed and the peers, and their report."""
