"""Events: from the outbox, through RabbitMQ, to the inbox."""
