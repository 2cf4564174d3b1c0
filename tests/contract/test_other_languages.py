"""Clients in other languages can be generated from the protos alone."""

import pytest
from google.protobuf import descriptor_pb2

from tests.contract import proto_declarations


@pytest.mark.parametrize("file", proto_declarations.files(), ids=lambda file: file.name)
def test_a_proto_imports_only_what_every_compiler_has_and_names_its_go_package(file):
    assert all(each.name.startswith(("wakeline/", "google/protobuf/")) for each in file.dependencies)
    _, name, version = file.package.split(".")
    assert file.GetOptions().go_package == f"wakeline.invalid/{name}/{version};{name}{version}"


def test_every_method_says_that_it_is_safe_to_retry_and_takes_one_request():
    methods = [method for service in proto_declarations.services() for method in service.methods]
    unknown = descriptor_pb2.MethodOptions.IDEMPOTENCY_UNKNOWN
    assert [
        each.name for each in methods if each.client_streaming or each.GetOptions().idempotency_level == unknown
    ] == []
