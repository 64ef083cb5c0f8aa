"""Alembic revisions, numbered 1, 2, 3, … Each has an `upgrade` that uses `alembic.op`."""
