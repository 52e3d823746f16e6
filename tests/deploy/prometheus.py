"""A real Prometheus with the shipped configuration, pointed at proxies on loopback."""

import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import yaml

from tests.support.proxy import ROOT, eventually, free_port, program

FOLDER = ROOT / "deploy/prometheus"


class Prometheus(httpx.Client):
    moment = ""

    def hold_when(self, *conditions):
        """Later queries are about one moment at which these all had a result.

        It is longer ago than a scrape may take, so a slow one cannot change the answers.
        """

        def held():
            self.moment = time.time() - 1.5
            return all(map(self.query, conditions))

        eventually(held, seconds=90)

    def query(self, expression):
        reply = self.post("/api/v1/query", data={"query": expression, "time": self.moment}).json()
        assert reply["status"] == "success", (expression, reply)
        return [(row["metric"], float(row["value"][1])) for row in reply["data"]["result"]]

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/-/ready").status_code == 200


@contextmanager
def scraping(folder, *proxies):
    config = yaml.safe_load((FOLDER / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(FOLDER / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{proxy.port}" for proxy in proxies]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    output = folder / "prometheus.log"
    client = Prometheus(base_url=f"http://{address}", timeout=60, trust_env=False)
    with output.open("w") as file, subprocess.Popen(command, stderr=file) as process, client:
        try:
            eventually(lambda: process.poll() is not None or client.is_ready())
            assert process.poll() is None, output.read_text()
            yield client
        finally:
            process.kill()
