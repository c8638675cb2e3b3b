"""The wheel, built and then installed away from the checkout, as a user gets it."""

import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from media import write_audio

import harken
from harken.errors import HarkenError, needs_extra

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True)
    return next(folder.iterdir())


def test_it_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    files = (file.relative_to(ROOT / "src") for file in (ROOT / "src").rglob("*") if file.is_file())
    expected = {file.as_posix() for file in files if "__pycache__" not in file.parts}
    assert {name for name in names if ".dist-info/" not in name} == expected
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)


def test_a_plain_install_transcribes_and_says_how_to_get_an_extra(wheel, speech, tmp_path):
    builder = venv.EnvBuilder(with_pip=True, symlinks=os.name != "nt")
    builder.create(tmp_path / "my env")
    programs = builder.ensure_directories(tmp_path / "my env").bin_path
    outside = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    outside["PIP_COMPILE"] = "0"
    away = {"cwd": tmp_path, "env": outside, "capture_output": True, "encoding": "utf-8"}

    def run(program, *arguments, status=0):
        done = subprocess.run([shutil.which(program, path=programs), *arguments], **away)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    run("pip", "install", shutil.copy(wheel, tmp_path))
    (tmp_path / wheel.name).unlink()
    text = harken.load().transcribe(write_audio(tmp_path / "a.wav", speech[0][0], 16000)).text
    assert run("harken", "transcribe", "a.wav") == f"{text}\n" and "off the" in text
    assert "No module named 'torch'" in run("python", "-c", "import torch", status=1)
    (line,) = run("harken", "demo", status=1).splitlines()[1:]
    assert "[train]" in line and '"torch>=' in line and "fastapi" not in line

    serve = "harken", "serve", "--port", "0", "--model", "nowhere"
    advice = re.fullmatch(r".*\[serve\] extra with: (.*)\n", run(*serve, status=1))[1]
    subprocess.run(advice, shell=True, check=True, **away)
    assert "nowhere: No such file" in run(*serve, status=1)  # All its imports are now there.


def test_an_environment_of_uv_is_told_to_use_uv(tmp_path, monkeypatch):
    (info := tmp_path / "harken-1.dist-info").mkdir()
    needs = ["av", "a>=1; extra == 'x'", "b; extra == 'y'", "c; os_name == 'no' and extra == 'x'"]
    metadata = "Name: harken\nVersion: 1\n" + "".join(f"Requires-Dist: {n}\n" for n in needs)
    (info / "METADATA").write_text(metadata, encoding="utf-8")
    (info / "INSTALLER").write_text("uv", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    advice = r'with: uv pip install --python .*python[^ ]* "a>=1"$'
    with pytest.raises(HarkenError, match=advice), needs_extra("x", "this"):
        raise ModuleNotFoundError(name="a")
