"""Adapters that let agent frameworks keep their sessions in Wakeline. Each needs its framework installed."""
