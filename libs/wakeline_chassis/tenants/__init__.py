"""What a tenant may set for itself in each service: its retention and its rate of calls."""
