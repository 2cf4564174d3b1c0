"""Adds the functions with which a single statement can enter a tenant, and can refuse to commit."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # The tenant is set for the current transaction only, so a pooled connection never leaks it into the next.
    op.execute(
        """
        CREATE FUNCTION enter_tenant(tenant text, subjects text[]) RETURNS timestamptz LANGUAGE plpgsql AS $$ BEGIN
            tenant := set_config('wakeline.tenant', tenant, true);
            IF subjects && ARRAY(SELECT subject FROM erasures WHERE tenant_id = tenant AND finish_time IS NULL) THEN
                RAISE 'An erasure is under way.' USING ERRCODE = 'WL001';
            END IF;
            RETURN now();
        END $$
        """
    )
    op.execute(
        """
        CREATE FUNCTION fail_unless(is_unchanged boolean) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF is_unchanged IS NOT TRUE THEN
                RAISE serialization_failure USING MESSAGE = 'A row changed after it was read.';
            END IF;
        END $$
        """
    )
