"""What any layer needs of its process: threads, forks, time-outs, clean-up, imports, its launcher and its attempt."""
