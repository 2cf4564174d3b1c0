"""The pure rules behind a review's context: outlines, patches, encodings, rule files and git's hashes."""

import random
import time

import pytest

from tests.support.git_repositories import Repository
from wakeline_github_publisher.entities import git_tree
from wakeline_github_publisher.entities.source_text import SourceText, decode_source, split_lines
from wakeline_github_publisher.review_context import hunks, intent, patches, rule_files
from wakeline_github_publisher.review_context.git_attributes import GENERATED, Attributes
from wakeline_github_publisher.review_context.outline import Outline

SOURCES = {
    "a.py": (
        'LIMIT = 3\nclass Cart:\n    """Holds\nfake = 1\n"""\n    size: int\n    async def add(\n        self, item\n'
        "    ) -> None:\n        local = 1\n        def inner(): ...\n",
        "LIMIT Cart size add",
    ),
    "a.go": (
        'const (\n\tRed Color = iota\n\tBlue\n)\ntype Cart struct {\n\tItems []Item `json:"items"`\n}\n'
        'func (c *Cart) Add() {\n\thelp := doc(`\nfunc Fake() {\n`, "`")\nloop:\n\tvar local int\n}\nvar Shared = 1\n',
        "Red Blue Cart Items Add Shared",
    ),
    "a.ts": (
        "export const load = async (id: string) => {\n  const local = 1\n}\n"
        "export enum Color {\n  Red = 1,\n  Blue,\n}\nexport class Cart {\n  private size: number\n"
        "  async add(item: Item): Promise<void> {\n    if (item) {\n    }\n"
        "  }\n}\ndescribe('cart', () => {\n  const hidden = 1\n})\n",
        "load Color Red Blue Cart size add",
    ),
    "A.java": (
        "import a.B;\npublic class Cart {\n    private static final int LIMIT = 3;\n    @Override\n"
        "    public Map<String, Item> find(String id) {\n        return lookup(id);\n    }\n}\n",
        "Cart LIMIT find",
    ),
    "a.rs": (
        "pub struct Cart {\n    pub size: usize,\n}\nimpl Cart {\n    pub(crate) fn add(&self) {\n"
        "        let local = 1;\n    }\n}\nconst LIMIT: u8 = 3;\n",
        "Cart size add LIMIT",
    ),
    "a.c": ("#define LIMIT 3\nstatic char *find(int id)\n{\n\tint local = 1;\n\treturn 0;\n}\n", "LIMIT find"),
    "A.cs": (
        "namespace Shop\n{\n    public class Cart\n    {\n        public int Size { get; set; }\n"
        "        public async Task<int> Add(Item item)\n        {\n            var local = 1;\n        }\n    }\n}\n",
        "Cart Size Add",
    ),
    "a.rb": ("class Cart\n  LIMIT = 3\n  def self.find(id)\n    local = 1\n  end\nend\n", "Cart LIMIT find"),
    "notes.md": ("class Cart:\n", ""),
}


def definitions(path, text):
    outline = Outline(path, split_lines(text))
    return [found.name for number in range(1, len(outline.lines) + 1) if (found := outline.definition(number))]


@pytest.mark.parametrize("path", SOURCES)
def test_an_outline_has_the_definitions_that_other_files_can_use(path):
    text, names = SOURCES[path]
    assert definitions(path, text) == names.split()


@pytest.mark.parametrize("piece", ["a *** ", "static ", "a::", "a = (", " ", "<a,", "a: "])
def test_no_line_makes_an_outline_slow(piece):
    started = time.process_time()
    for path in SOURCES:
        definitions(path, f"class A {{\n  x{piece * 5000}!\n}}\n" * 20)
    assert time.process_time() - started < 1


def test_a_hunks_heading_names_only_a_definition_that_holds_its_change():
    old = ["def first():", *["    step()"] * 9]

    def heading(new):
        (hunk,) = hunks.hunks(patches.compare(list(enumerate(old, 1)), list(enumerate(new, 1))), Outline("a.py", new))
        return hunk.heading

    assert heading([*old, "    more()"]) == "def first():"
    assert heading([*old, "", "", "# Comes next.", "def second():", "    pass"]) == ""


def test_reversing_gits_patch_gives_the_base_exactly_and_our_own_diff_agrees(tmp_path):
    repository, chance = Repository(tmp_path), random.Random(1)
    pieces = ["a\n", "b\r\n", "\n", "@@ -1 +1 @@\n", "\\ c\n", "d\x0c\re\n", "-- f\n"]

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(30))) + chance.choice(["", "end"])

    bases = {f"{number}.txt": text() for number in range(60)}
    heads = {
        path: base[: chance.randrange(40)] + text()[:9] + base[chance.randrange(80) :] for path, base in bases.items()
    }
    repository.commit(bases)
    repository.commit(heads)
    repository.git("diff", "HEAD~1", f"--output={tmp_path}/diff")
    sections = f"\n{(tmp_path / 'diff').read_bytes().decode()}".removesuffix("\n").split("\ndiff --git a/")[1:]
    assert len(sections) > 50
    for section in sections:
        path, patch = section.partition(" ")[0], section[section.index("\n@@ ") + 1 :]
        assert patches.reverse(patch, heads[path]) == bases[path]
        assert patches.parse(patches.write(patches.parse(patch))) == patches.parse(patch)
        old, new = split_lines(bases[path]), split_lines(heads[path])
        own = patches.write(patches.compare(list(enumerate(old, 1)), list(enumerate(new, 1))))
        assert split_lines(patches.reverse(own, "".join(f"{line}\n" for line in new))) == old


def test_a_trees_id_is_the_one_that_git_gives(tmp_path):
    files = {"a.b": "1", "a/b/c/deep": "2", "a-b": "3", "a0": "", "é/z": "4"}
    repository = Repository(tmp_path)
    repository.commit(files)
    entries = {path: git_tree.Entry(git_tree.FILE, git_tree.blob_id(text.encode())) for path, text in files.items()}
    assert git_tree.tree_id(entries) == repository.git("rev-parse", "HEAD^{tree}")


@pytest.mark.parametrize(
    ("text", "stored", "reported"),
    [
        ("# 合計を計算する\n", "shift_jis", "cp932"),
        ("# 計算訂單的總金額\n", "big5", "cp950"),
        ("# 주문의 총 금액\n", "euc_kr", "cp949"),
        ("# Вычисляет общую сумму\n", "cp1251", "cp1251"),
        ("# © José Müller\n", "latin-1", "cp1252"),
        ("# coding: gbk\n# 你好\n", "gbk", "gb18030"),
        ("# coding: utf-7\n# +AAo-café\n", "cp1252", "cp1252"),
        ("x = 1\n", "utf-32", "utf-32"),
        ("\ufeffé\n", "utf-8", ""),
    ],
)
def test_source_is_decoded_from_its_declared_or_detected_encoding(text, stored, reported):
    assert decode_source(text.encode(stored)) == SourceText(text, reported)


def test_damaged_utf8_is_not_taken_for_another_encoding():
    assert decode_source("Größe für größere".encode() + b"\xff") == SourceText("Größe für größere\ufffd", "unknown")


def test_the_deepest_and_last_attribute_decides():
    attributes = Attributes(
        {"": "*.js linguist-generated\nown.js linguist-generated=false\n", "a/": f"*.js !{GENERATED}"}
    )
    assert [attributes.get(path, GENERATED) for path in ("b/x.js", "own.js", "a/x.js", "x.py")] == [
        True,
        False,
        None,
        None,
    ]


def test_long_rules_keep_what_bears_on_the_review_and_leave_room_for_short_ones():
    setup = "".join(f"- Step {number} of installing the tools.\n" for number in range(200))
    long = f"# Setup\n{setup}\n# Money\nAmounts go through `to_cents`.\n\n# Style\n- Never log a token.\n"
    texts = {"AGENTS.md": long, "CLAUDE.md": "@AGENTS.md\n", "shop/AGENTS.md": "Round half up."}
    root, near = rule_files.within_budget(texts, 120, {"to_cents"})
    assert (root.text, root.truncated) == (
        "# Money\nAmounts go through `to_cents`.\n# Style\n- Never log a token.",
        True,
    )
    assert (near.text, near.truncated) == ("Round half up.", False)


def test_many_commit_messages_shrink_to_their_subjects():
    messages = [f"Step {number}\n\n{'Why. ' * 100}" for number in range(20)]
    assert intent.commit_messages(["Merge branch 'main'", *messages]) == [f"Step {number}" for number in range(20)]
