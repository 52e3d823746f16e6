import json
import os
import subprocess
from html.parser import HTMLParser

from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from app.cli import cli
from app.evaluation.reports.difference import difference
from tests.app.evaluation.recorded import CLAUDE, agent_run, lines, write
from tests.support.proxy import program

TEXTS = st.lists(st.sampled_from(["a", "bc", " ", "\n", "\r", "\x1b[0m", "猫", ","])).map("".join)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@given(TEXTS, TEXTS)
def test_a_difference_holds_both_texts(before, after):
    runs = difference(before, after)
    assert "".join(text for fate, text in runs if fate != "added") == before
    assert "".join(text for fate, text in runs if fate != "removed") == after


def test_a_line_that_only_lost_its_colour_is_shown_as_kept():
    runs = difference("\x1b[32mok\x1b[0m\nagain\nagain\n", "ok\nagain\n[twice]\n")
    assert [text for fate, text in runs if fate == "kept"][:2] == ["ok", "\nagain\n"]


def test_the_page_in_a_browser_shows_text_as_text_and_loads_nothing(tmp_path, upstream):
    markup = f"</div><script>document.title='ran'</script><img src='{upstream.url}/seen'>"
    record = agent_run(2, note=markup, id=markup[:45])
    record["messages"][1]["content"] = markup
    source, page = write(tmp_path, lines(record, agent_run(1))), tmp_path / "page.html"
    arguments = ["eval", str(source), "--model", CLAUDE, "--json", "--html", str(page)]
    found = json.loads(CliRunner().invoke(cli, arguments).stdout)
    command = [
        program("chromium"),
        *("--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync", "--disable-quic"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180).stdout.decode()
    shown = Page(dom)
    assert "<title>ffec eval</title>" in dom
    assert not {"script", "img", "link"} & set(shown.tags)
    assert not upstream.requests
    assert shown.text.count(markup) > 200
    assert [shown.tags.count(tag) for tag in ("svg", "polyline", "rect")] == [2, 5, 12]
    assert dom.count('class="conversation"') == 2
    assert shown.tags.count("del") > 200
    assert found["recommendation"] in shown.text
