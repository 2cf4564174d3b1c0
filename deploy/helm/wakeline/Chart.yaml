apiVersion: v2
name: wakeline
description: Runs AI agents for many tenants, records exactly what they did, and publishes to GitHub once.
type: application
version: 0.1.0
appVersion: 0.1.0
# For the `sleep` action of a preStop hook. runtime.processes.unmaskedProc needs 1.33, which the chart checks.
kubeVersion: ">=1.30.0-0"
