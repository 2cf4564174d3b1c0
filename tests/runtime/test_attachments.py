"""An attachment reaches the model whole, or is refused by name before anything starts."""

import io
import zipfile

import pytest

import wakeline
from tests.support.cli_runner import Shell
from wakeline.runtime.v1.service_pb2 import ListExecutionsRequest, ResumeRequest

CSV = "Name;Preis\r\nMüller;12,50 €\r\n"


def file(name, data, media_type="text/plain"):
    return {"file_name": name, "media_type": media_type, "data": data}


def docx():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", "<w:document/>")
    return packed.getvalue()


def test_the_model_is_sent_text_however_it_was_saved_or_typed(agents, model):
    attachments = [
        file("notes.txt", "Zoë's notes.".encode("utf-8-sig")),
        file("prices.csv", CSV.encode("cp1252"), "application/vnd.ms-excel"),
        file("build.log", "Échec".encode("utf-16"), "application/octet-stream"),
        {"media_type": "application/json", "data": b"[1]"},
        {"file_name": "inline.txt", "url": "data:text/plain;base64,SGk="},
    ]
    execution = agents.idle(agents.launch("Read.", base={"attachments": attachments}))
    (request,) = model.requests
    assert "".join(request.user_texts) == (
        f"Read.\nAttached as notes.txt:\nZoë's notes.\nAttached as prices.csv:\n{CSV}\nAttached as build.log:\nÉchec"
        "\nAttached as attachment:\n[1]\nAttached as inline.txt:\nHi"
    )
    assert [event.turn_started.prompt for event in agents.events(execution) if event.turn_started.input_id] == ["Read."]


def test_what_the_model_would_not_be_sent_is_refused_by_name(agents, model):
    ready = agents.idle(agents.launch())
    for attachments, says in [
        ([file("plan.docx", docx(), "application/msword")], r"\[0\] \(plan.docx\) is not text"),
        ([file("big.txt", b"word " * 220_000), file("second.txt", b"Two")], r"\(big.txt\) has 1,100,0.. bytes"),
        ([file(f"{n}.txt", b"word " * 40_000) for n in "ab"], r"\[1\] \(b.txt\) has 200,0.. bytes"),
        ([file("empty.png", b"", "image/png")], r"\(empty.png\) is empty"),
        ([{"file_name": "a.txt", "media_type": "text/plain", "url": "https://example.com/a"}], r"\(a.txt\) is a URL"),
    ]:
        with pytest.raises(wakeline.InvalidArgument, match=says):
            agents.launch(base={"attachments": attachments})
        with pytest.raises(wakeline.InvalidArgument, match=says):
            agents.runtime.Resume(ResumeRequest(execution_id=ready.execution_id, input_id="i", attachments=attachments))
    assert list(agents.runtime.ListExecutions(ListExecutionsRequest()).executions) == [ready]


def test_the_most_text_that_is_accepted_arrives_whole(agents, model):
    def launch(size):
        return agents.launch(base={"attachments": [file("big.txt", b"x" * size), file("last.txt", b"The end.")]})

    with pytest.raises(wakeline.InvalidArgument) as refusal:
        launch(2**20)
    size = int(refusal.value.message.split("room for ")[1].split()[0].replace(",", "")) - 100
    agents.idle(launch(size))
    assert "".join(model.requests[0].user_texts).endswith("x" * size + "\nAttached as last.txt:\nThe end.")


def test_the_command_line_sends_text_and_names_what_it_cannot(tenant, model, tmp_path):
    shell, launch = Shell.of(tenant, "author", "member"), "executions launch --profile clerk Read. --watch --attach"
    (tmp_path / "prices.csv").write_bytes(CSV.encode("cp1252"))
    (tmp_path / "main.ts").write_bytes("let é".encode("utf-16"))
    (tmp_path / "plan.docx").write_bytes(docx())
    assert "(plan.docx) is not text" in shell.fails(2, launch, tmp_path / "plan.docx")
    shell(launch, tmp_path / "prices.csv", "--attach", tmp_path / "main.ts")
    (request,) = model.requests
    assert "".join(request.user_texts).endswith(f"{CSV}\nAttached as main.ts:\nlet é")
