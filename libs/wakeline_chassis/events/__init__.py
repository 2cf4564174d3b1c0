"""Event delivery between services: from the sender's outbox, through RabbitMQ, to the consumer's inbox."""
