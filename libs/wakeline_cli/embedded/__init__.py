"""PostgreSQL and RabbitMQ, found or downloaded, and run on loopback from a folder of their own."""
