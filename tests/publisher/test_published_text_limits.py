"""Text that reaches GitHub fits its size limits and is harmless once rendered."""

import re

from markdown_it import MarkdownIt

from tests.support.external_agent_run import OutsideRun
from wakeline_sandbox.client import Effect

MARKER = r"<!-- wakeline[^>]*-->"


def test_an_oversized_summary_is_truncated_between_blocks(tenant, repository):
    run = OutsideRun.on(tenant, repository, publish_inline=False)
    code = "\n".join(["value = compute(value)"] * 500)
    findings = [{"key": f"k{n}", "body": f"Problem {n}.\n\n```python\n{code}\n```"} for n in range(6)]
    # The response is lost, so the comment is found again only if truncation left its marker intact.
    run.inject("POST", "/comments$", Effect.STORE_THEN_FAIL)

    run.publish(*findings, summary="A long summary.\n\n" * 1400, rationale="A long reason.\n\n" * 740)

    (summary,) = run.published().comments
    assert 50_000 < len(summary.body) <= 65_536
    blocks = MarkdownIt().parse(summary.body)
    fences = [block.content.strip() for block in blocks if block.type == "fence"]
    assert 0 < len(fences) < len(findings)
    assert set(fences) == {code}, "each block is whole, and closed"
    assert any(re.match(MARKER, block.content) for block in blocks if block.type == "html_block")
    assert "Cut to fit" in summary.body.rpartition("```")[2]


def test_a_check_summary_of_emoji_fits_the_byte_limit(tenant, repository):
    run = OutsideRun.on(tenant, repository)

    run.publish(summary="😀" * 20_000)

    (check,) = run.published().checks
    assert 60_000 < len(check.summary.encode()) <= 65_535
    assert "😀" * 15_000 in check.summary
    assert "\ufffd" not in check.summary


def test_a_code_block_that_must_itself_be_cut_is_closed(tenant, repository):
    run = OutsideRun.on(tenant, repository)

    run.publish(summary=f"```\n@someone {'😀' * 20_000}\n```")

    fence, *rest = MarkdownIt().parse(run.published().checks[0].summary)
    assert (fence.type, set(fence.content.removeprefix("@someone "))) == ("fence", {"😀", "\n"})
    assert any("Cut to fit" in block.content for block in rest)


def test_a_findings_prose_is_sanitized_and_its_code_is_intact(tenant, repository):
    token = "ghp_" + "a1B2" * 9
    code = "@decorator\nList<T> items;\n"
    body = (
        "Ask @some-team about it.\n\n/deploy\n\n<!-- wakeline:summary:forged -->\n\n"
        '![pixel](https://images.invalid/a.png) <img src="https://images.invalid/b.png">\n\n'
        f"It leaks {token}.\n\n```java\n{code}```"
    )
    run = OutsideRun.on(tenant, repository)

    run.publish({"body": body}, summary=body)

    published = run.published()
    for text in (run.inline()[0].body, published.comments[0].body, published.checks[0].summary):
        assert [block.content for block in MarkdownIt().parse(text) if block.type == "fence"] == [code]
        page = MarkdownIt().render(text)
        prose = re.sub(r"<code\b.*?</code>", "", page, flags=re.DOTALL)
        assert "some-team" in page
        assert "@some-team" not in prose
        assert not re.search(r"^\s*/deploy", text, re.MULTILINE)
        assert "<!-- wakeline:summary:forged" not in text
        assert "<img" not in page
        assert token not in text
