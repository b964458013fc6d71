"""Tables go between the markers of a user's page, and every other byte stays."""

import stat

import pytest

import beamgym
from beamgym.evaluation.benchmark import Benchmark

START = "<!-- benchmark -->"
INTERVALS = "<!-- benchmark intervals -->"
END = "<!-- end -->"


@pytest.fixture(scope="module")
def results():
    return Benchmark(beamgym.compare({END: "random"}, "cell", episodes=20).results)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "before",
    [
        "",
        "\ufeff",
        f"The table follows `{START}`.\nMine\r\n\x0c\u2028é\n",
        f"```\n{START}\nMine\n{END}\n```\n",
        f"````md\n```\n{START}\n```\n````\n~~~\n{INTERVALS}\n~~~\n",
        f"    {START}\n    Mine\n",
    ],
)
def test_every_byte_outside_the_markers_stays(results, tmp_path, before, line_end):
    page = tmp_path / "page.md"
    head = f"{before}{START} {line_end}"
    tail = f"{END}{line_end}no line end"
    page.write_bytes(f"{head}old{line_end}{tail}".encode())
    table = f"\n{results.markdown()}\n\n".replace("\n", line_end)
    for _ in range(2):
        results.write_into(page)
        assert page.read_bytes() == f"{head}{table}{tail}".encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{START}\nMine\n{INTERVALS}\n{END}\n", "line 1 whose end is not clear"),
        (f"{START}\nMine\n<!-- contents -->\n{END}\n", "line 1 whose end is not clear"),
        (f"{START}\n## Mine\n{END}\n", "line 1 whose end is not clear"),
        (f"{START}\n{END}\n{INTERVALS}\nMine\n", "line 3 whose end is not clear"),
        (f"{START}\n{END}\n<!-- benchmarks -->\n{END}\n", "in line 4, with no marker"),
        (f"See {START} Mine {END}\n", "no place for the table"),
        (f"caf\udce9\n{START}\n{END}\n", "not UTF-8"),
    ],
)
def test_an_unclear_page_is_refused_and_left_alone(results, tmp_path, text, message):
    page = tmp_path / "page.md"
    page.write_bytes(contents := text.encode(errors="surrogateescape"))
    with pytest.raises(ValueError, match=rf"page\.md .*{message}"):
        results.write_into(page)
    assert page.read_bytes() == contents


def test_a_link_and_the_permissions_stay(results, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"{START}\n{END}\n")
    page.chmod(0o600)
    (tmp_path / "link.md").symlink_to("page.md")
    results.write_into(tmp_path / "link.md")
    assert (tmp_path / "link.md").is_symlink()
    assert results.markdown() in page.read_text(encoding="utf-8")
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


def test_a_hard_link_gets_the_table_too(results, tmp_path):
    (tmp_path / "page.md").write_text(f"{START}\n{END}\n")
    (tmp_path / "link.md").hardlink_to(tmp_path / "page.md")
    results.write_into(tmp_path / "link.md")
    assert results.markdown() in (tmp_path / "page.md").read_text(encoding="utf-8")
