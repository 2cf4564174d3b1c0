"""The Prometheus metrics that every service has. No label holds a tenant or an id."""

from prometheus_client import Counter, Gauge, Histogram

CALLS = Counter("wakeline_calls", "Calls to any endpoint, by their final status.", ["method", "status"])
CALL_SECONDS = Histogram("wakeline_call_seconds", "How long calls took.", ["method"])
EVENTS_RELAYED = Counter("wakeline_events_relayed", "Events that the broker confirmed.", ["type"])
EVENTS_CONSUMED = Counter("wakeline_events_consumed", "Events handled, repeated or parked.", ["outcome"])
WAKEUPS_RECEIVED = Counter("wakeline_wakeups_received", "Waits that another replica ended through the broker.")
WORK_HELD = Gauge("wakeline_work_held", "Background jobs that this replica is running.", ["kind"])
BROKER_CONNECTED = Gauge("wakeline_broker_connected", "1 while this user of the broker has a channel.", ["actor"])
