"""Blocks each of a tenant's executions at a different one of its commits, so that a test can crash them there."""

from contextlib import contextmanager

from tests.support.sql import sql

# A run's progress grows when a model call begins, and with each step. It includes its child runs' progress.
# A sequence outlasts the rollback.
TRAP = """
CREATE FUNCTION trap.spring() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE point int; others int; root text := split_part(NEW.run_id, '.', 1);
BEGIN
    SELECT count(*) INTO point FROM runtime.executions every, runtime.executions this, runtime.runs run
    WHERE run.tenant_id = NEW.tenant_id AND run.run_id = root
        AND this.tenant_id = NEW.tenant_id AND this.execution_id = run.execution_id
        AND every.tenant_id = NEW.tenant_id AND every.create_time <= this.create_time AND NOT every.is_child;
    SELECT coalesce(sum(step_total + model_calls + sign(termination)), 0) INTO others FROM runtime.runs
    WHERE tenant_id = NEW.tenant_id AND starts_with(run_id, root) AND run_id <> NEW.run_id;
    IF others + NEW.step_total + NEW.model_calls + sign(NEW.termination) >= point THEN
        PERFORM nextval('trap.sprung_' || point);
        RAISE 'stalled' USING ERRCODE = 'lock_not_available';
    END IF;
    RETURN NEW;
END $$
"""


@contextmanager
def stalling(url, tenant, points):
    """The tenant's nth execution cannot commit a progress of n. Gives the number of those that have tried."""
    sql(url, "CREATE SCHEMA trap")
    try:
        for point in points:
            sql(url, f"CREATE SEQUENCE trap.sprung_{point}")
        sql(url, TRAP)
        when = f"WHEN (NEW.tenant_id = '{tenant}')"
        sql(
            url, f"CREATE TRIGGER trap BEFORE UPDATE ON runtime.runs FOR EACH ROW {when} EXECUTE FUNCTION trap.spring()"
        )
        yield lambda: sql(url, "SELECT count(last_value) FROM pg_sequences WHERE schemaname = 'trap'")[0][0]
    finally:
        sql(url, "DROP SCHEMA trap CASCADE")
