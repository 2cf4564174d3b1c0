"""The agents that can run a turn: the built-in model loop, and external programs that speak ACP."""
