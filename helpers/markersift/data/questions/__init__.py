"""Stop and ask where a guess would change the finding. Each question names its answer."""
