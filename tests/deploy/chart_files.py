"""The chart's files."""

import json
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "wakeline"
RULES_FILE = CHART / "files" / "rules.yaml"
RULES = [rule for group in yaml.safe_load(RULES_FILE.read_bytes())["groups"] for rule in group["rules"]]
ALERTS = [rule["alert"] for rule in RULES if "alert" in rule]
DASHBOARD = json.loads((CHART / "files" / "dashboard.json").read_bytes())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
