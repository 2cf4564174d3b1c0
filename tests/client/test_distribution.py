"""The client's wheel works alone. `make latest-test` also installs it, with other versions and beside frameworks."""

import sys
import tomllib
import zipfile
from importlib.metadata import distribution, version

import platformdirs
import pytest

from tests.client.build_wheel import SOURCE, build_wheel, run_smoke_program
from wakeline import _addresses


def test_the_wheel_calls_a_platform_with_only_grpc_and_protobuf(tenant, tmp_path):
    site = tmp_path / "site"
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        wheel.extractall(site)
    assert {path.name for path in site.iterdir()} == {"wakeline", f"wakeline_client-{version('wakeline')}.dist-info"}
    for name in ("grpcio", "protobuf", "typing-extensions"):
        for file in distribution(name).files:
            (site / file).parent.mkdir(parents=True, exist_ok=True)
            (site / file).symlink_to(file.locate())
    run_smoke_program([sys.executable, "-S", "-W", "error"], tenant, tmp_path, PYTHONPATH=str(site))


def test_the_lower_bounds_are_the_versions_that_the_stubs_check_for():
    grpcio, protobuf = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["dependencies"]
    stubs = SOURCE / "history" / "v1"
    assert f"VERSION = '{grpcio.removeprefix('grpcio>=')}.0'" in (stubs / "service_pb2_grpc.py").read_text()
    assert f"Python Version: {protobuf.removeprefix('protobuf>=')}.0\n" in (stubs / "service_pb2.py").read_text()


@pytest.mark.parametrize("data_home", ["", "/data", "relative"])
def test_the_default_home_is_in_the_users_data_folder(monkeypatch, data_home):
    monkeypatch.setenv("XDG_DATA_HOME", data_home)
    assert _addresses.home() == platformdirs.user_data_path("wakeline")
