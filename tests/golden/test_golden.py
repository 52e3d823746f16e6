"""Pins what each level sends. Changing it costs running conversations their cache and reasoning.

If you mean to, raise `RULES` in `ffec/policy.py` and run the tests with `UPDATE_GOLDEN=1`.
"""

import json
import os
from pathlib import Path

import pytest

from ffec import Api, Level, Runtime
from ffec.scoring.builtin import BuiltinScorer
from tests.support import samples
from tests.support.dialogue import agent_run, assistant, read, request, run, shell, user

PROSE = (
    f"{samples.FILLER} Do not restart the primary unless Dana approves, and use port 8080.\n\n\n"
    "- Check `retry_limit` in config/app.toml, which is really quite easy to overlook.\n\n"
    "我们的团队昨天又把整个设计方案仔细地检查了很多遍，大家都觉得这个方案总体上是很合理的。"
)
FILE = samples.source(24)
HISTORY = [
    *[user(PROSE), assistant(PROSE), user("Go on."), assistant(samples.paragraph(1))],
    *agent_run(
        shell("pytest -v", samples.pytest_log(60)),
        ("query", {}, samples.pretty(samples.records(12))),
        read("a.py", samples.numbered(FILE)),
        shell("find /srv", "\n".join(f"/srv/shop/orders/module_{n}.py" for n in range(12))),
        read("a.py", samples.numbered(f"import os\n{FILE}")),
        shell("./wait", "Waiting for the lock\n" * 30 + "─" * 90 + "\n50%\r100%\n"),
    )[1:],
]


@pytest.mark.parametrize("level", Level)
def test_the_rendering_is_as_released(level):
    body = request(
        HISTORY, Api.MESSAGES, "claude-sonnet-4-5", system="Be brief. " * 150, tools=[{}]
    )
    policy = {"level": level, "gate": False, "tool_result_max_tokens": 400}
    outcome = run(body, Api.MESSAGES, Runtime(BuiltinScorer()), **policy)
    assert outcome.report.removed_tokens_est > 0
    pinned = {"policy_version": outcome.report.policy_version, "body": json.loads(outcome.body)}
    path = Path(__file__).with_name(f"{level}.json")
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(json.dumps(pinned, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
    assert pinned == json.loads(path.read_text(encoding="utf-8"))
