"""The built-in agent: a loop that calls a model and runs the tools that the model asks for."""
