"""Finds or downloads PostgreSQL and RabbitMQ, and runs them on loopback for the local platform."""
