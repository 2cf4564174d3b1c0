"""Creates the PostgreSQL roles and RabbitMQ users of services and of event subscribers."""
