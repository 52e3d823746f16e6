"""A Messages provider that binds each thinking block to all that it had read before."""

import hashlib
import json

from ffec import Api
from tests.support.dialogue import BOUND, agent_run, history_of, request

BINDING = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def _sign(history):
    return hashlib.sha256(json.dumps(history, sort_keys=True).encode()).hexdigest()


class SigningProvider:
    def __init__(self):
        self.rejections = 0

    def __call__(self, received, connection):
        history = history_of(received.json)
        for index, message in enumerate(history):
            for block in message.get("content", []):
                if block["type"] == "thinking" and block["signature"] != _sign(history[:index]):
                    self.rejections += 1
                    error = {"type": "invalid_request_error", "message": BINDING}
                    connection.reply({"type": "error", "error": error}, 400)
                    return
        thinking = {"type": "thinking", "thinking": "", "signature": _sign(history)}
        connection.reply({"content": [thinking], "usage": {"input_tokens": 5_000}})


class Agent:
    """Takes a scripted run one turn at a time, and sends back the thinking that it was given."""

    def __init__(self, *steps):
        self.history = agent_run(*steps)
        self.length = 2

    def turn(self, client):
        body = request(self.history[: self.length], Api.MESSAGES, BOUND)
        body["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        reply = client.post("/v1/messages", json=body, headers={"x-api-key": "key"})
        if reply.status_code == 200:
            self.history[self.length]["signed"] = [reply.json()["content"][0]["signature"]]
            self.length += 2
        return reply

    def turns(self, count, client):
        return [self.turn(client).status_code for _ in range(count)]
