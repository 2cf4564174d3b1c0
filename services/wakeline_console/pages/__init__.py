"""The console's pages. Each module has handlers that call the services, and their `ROUTES`."""
