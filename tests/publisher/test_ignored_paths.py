"""A glob in `ignored_paths` matches what its author meant, or is refused."""

import pytest

from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.connections.ignored_paths import IgnoredPaths
from wakeline_github_publisher.connections.validation import check_reviewer


@pytest.mark.parametrize(
    ("globs", "hidden", "shown"),
    [
        (["./secrets/"], "secrets/a.key", "app/secrets/a.key"),
        ([".\\secrets\\"], "secrets/a.key", "secrets.py"),
        (["secrets\\"], "app/secrets/a.key", "secrets.py"),
        (["config\\prod\\*.pem"], "config/prod/a.pem", "config/prod/a.py"),
        (["config/prod\\**"], "config/prod/a/b.pem", "config/a.pem"),
        (["config//prod/./keys/."], "config/prod/keys/a", "config/prod/a"),
        ([" secrets/ "], "secrets/a.key", "a.key"),
        (["app/[id]/keys.ts"], "app/[id]/keys.ts", "app/id/keys.ts"),
        (["app/\\[id\\]/"], "app/[id]/keys.ts", "app/i/keys.ts"),
        (["app/(auth)/"], "app/(auth)/keys.ts", "app/auth/keys.ts"),
        (["*.[ch]"], "a.h", "a.py"),
        (["\\#notes"], "#notes", "notes"),
        (["cle\u0301s/"], "clés/a", "cles/a"),
        (["clés/"], "cle\u0301s/a", "cles/a"),
        (["./docs/*", "!.\\docs\\public.md"], "docs/private.md", "docs/public.md"),
        (["./", "!README.md"], "a/b", "README.md"),
    ],
)
def test_a_glob_matches_what_was_meant(globs, hidden, shown):
    policy = Policy(ignored_paths=globs)
    check_reviewer(Reviewer(policy=policy), "reviewer")
    assert (IgnoredPaths(policy).path(hidden), IgnoredPaths(policy).path(shown)) == (True, False)


@pytest.mark.parametrize(
    ("glob", "why"),
    [
        *[(glob, "relative to the repository") for glob in ("../secrets", "a/../b", "C:\\src\\keys", "~/src/keys")],
        *[(glob, "several globs") for glob in ("*.{pem,key}", "secrets/, keys/", "*.pem;*.key", "a/,b/")],
        *[(glob, "invisible") for glob in ("secrets/\u200b", "my\xa0keys/", "config\tokens")],
        *[(glob, "gitignore") for glob in ("'keys/'", "keys/ # private", "^keys/", ".*\\.pem$", "*.@(pem|key)")],
        ("keys/**.pem", "subfolders"),
        ("*a" * 9, "wildcards"),
    ],
)
def test_a_glob_that_would_match_nothing_is_refused(glob, why):
    with pytest.raises(InvalidArgument, match=rf"ignored_paths\[0\].*{why}"):
        check_reviewer(Reviewer(policy={"ignored_paths": [glob]}), "reviewer")
