"""Talk between ranks that sleeps while it waits. Importing this starts MPI."""
