"""The tables that hold one kind of record each."""

from wakeline_chassis.database.records import Records
from wakeline_runtime.errors import ExecutionNotFound, ModelRequestNotFound, PermissionNotFound
from wakeline_runtime.store import tables
from wakeline_runtime.store.permission import Permission
from wakeline_runtime.store.records import Execution, Run
from wakeline_runtime.store.request_snapshot import Recipe

executions = Records(tables.executions, Execution, ExecutionNotFound)
runs = Records(tables.runs, Run)
recipes = Records(tables.recipes, Recipe, ModelRequestNotFound)
permissions = Records(tables.permissions, Permission, PermissionNotFound)
