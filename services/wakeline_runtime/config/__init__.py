"""The agents file, in which a deployment configures model providers, agent profiles and tenant limits."""
