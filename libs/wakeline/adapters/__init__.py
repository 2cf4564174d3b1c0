"""Session history behind the interfaces of agent frameworks. Each adapter needs its framework installed."""
