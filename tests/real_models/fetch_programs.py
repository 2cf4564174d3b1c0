"""The servers and the weights that `make model-test` uses. Running this module fetches each of them once."""

import os
import subprocess
import sys
import venv
from pathlib import Path

from tests.support.postgres_and_rabbitmq import run_apart
from wakeline_cli.embedded.binaries import Package, Source, download

HERE = Path(__file__).parent
BUILD = HERE.parents[1] / "build" / "real_models"

LLAMA_CPP = Package("llama.cpp", "llama.cpp", "9222", "`make model-test` needs Linux, and a way to conda-forge.")
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LITELLM = "litellm[proxy]==1.108.22"
_CONVERTER = ("gguf==0.19.0", "huggingface-hub==1.33.0", "safetensors==0.8.0")


def llama_server():
    return run_apart(download(LLAMA_CPP, Source.CONDA_FORGE, print)) / "bin" / "llama-server"


def weights():
    file = BUILD / f"{MODEL.partition('/')[2]}.gguf"
    if not file.exists():
        python = _programs_of("converter", *_CONVERTER) / "python"
        variables = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}
        subprocess.run([python, HERE / "convert_weights.py", MODEL, file], env=variables, check=True)
    return file


def litellm():
    return _programs_of("litellm", LITELLM) / "litellm"


def _programs_of(name, *requirements):
    """The `bin` folder of a virtual environment that holds only these."""
    programs, wanted = BUILD / name / "bin", "\n".join(requirements)
    record = BUILD / name / "installed.txt"
    if not (record.exists() and record.read_text() == wanted):
        venv.create(BUILD / name, clear=True, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *requirements], check=True)
        record.write_text(wanted)
    return programs


if __name__ == "__main__":
    for fetch in (llama_server, weights, litellm):
        fetch()
