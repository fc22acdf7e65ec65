"""What a job tells of itself: its figures, its trace and its progress."""
