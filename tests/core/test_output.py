"""An output folder that also holds the user's own files and edits."""

from pathlib import Path

import pytest

from bench.core.output import OutputFolder, write_keeping
from tests.helpers import TINY

OUT = Path("paper")
RUN = f"run --dataset {TINY} --model gcn --set epochs=1 --attack dice --rate 0,0.1 --export --out paper --seeds"


def contents():
    return {path: path.read_bytes() for path in OUT.rglob("[!.]*") if path.is_file() and path.suffix != ".db"}


def put(name, text):
    (OUT / name).parent.mkdir(parents=True, exist_ok=True)
    (OUT / name).write_text(text)


def test_a_users_own_files_stay_in_place(cli):
    own = ["tables/data.tex", "figures/custom.csv", "tables/other.tex"]
    for name in own:
        put(name, name)
    assert "data_generated.tex" in cli(f"{RUN} 1")
    cli(f"{RUN} 2")
    assert [(OUT / name).read_text() for name in own] == own
    assert sorted(path.name for path in OUT.rglob("*_generated*")) == ["custom_generated.csv", "data_generated.tex"]
    assert not list(OUT.rglob("*_earlier-*"))
    generated = (OUT / "tables/data_generated.tex").read_bytes()
    (OUT / own[0]).unlink()
    cli("report --out paper")
    assert (OUT / own[0]).read_bytes() == generated and not (OUT / "tables/data_generated.tex").exists()


def test_no_edit_is_lost_and_every_file_is_current(cli):
    cli(f"{RUN} 1 --metric accuracy")
    written = contents()
    edited = {path: content[:9] + b" " * place for place, (path, content) in enumerate(written.items(), 1)}
    for path, content in edited.items():
        path.write_bytes(content)
    cli(f"{RUN} 1 --metric accuracy")
    assert written.items() <= contents().items() and set(edited.values()) <= set(contents().values())


@pytest.mark.parametrize("lost", [[".written"], [".written", ".assets.json"]])
def test_a_report_without_its_record_is_still_brought_up_to_date(cli, lost):
    cli(f"{RUN} 1")
    before = contents()
    for name in lost:
        (OUT / name).unlink()
    cli(f"{RUN} 2")
    assert not list(OUT.rglob("*_generated*"))
    assert all(contents()[OUT / name] != before[OUT / name] for name in ("results.csv", "figures/custom.csv"))
    assert bool(list(OUT.glob("tables/*_earlier-*"))) == (".assets.json" in lost)


def test_an_edited_copy_is_kept_too():
    put("a.npz", "first")
    write_keeping(OUT / "a.npz", b"second")
    [copy] = OUT.glob("a_earlier-*")
    copy.write_text("notes")
    put("a.npz", "first")
    write_keeping(OUT / "a.npz", b"second")
    assert sorted(contents().values()) == [b"first", b"notes", b"second"]


def test_a_link_or_a_folder_of_the_same_name_is_left_alone():
    (OUT / "a.tex").mkdir(parents=True)
    (OUT / "b.tex").symlink_to("elsewhere.tex")
    paths = [OutputFolder(OUT).write(name, "table") for name in ("a.tex", "b.tex")]
    assert [path.name for path in paths] == ["a_generated.tex", "b_generated.tex"] and (OUT / "b.tex").is_symlink()
