"""A durable queue of background work. A lease gives each job to one replica at a time."""
