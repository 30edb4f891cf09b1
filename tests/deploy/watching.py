"""Asking a real Prometheus."""

import json
import urllib.error
import urllib.parse
import urllib.request


class Prometheus:
    def __init__(self, port):
        self.listen = f"--web.listen-address=127.0.0.1:{port}"
        self._url = f"http://127.0.0.1:{port}"

    def ask(self, path, **parameters):
        try:
            with urllib.request.urlopen(f"{self._url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}") as reply:
                return json.load(reply)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expr):
        return self.ask("query", query=expr)["result"]

    def scrapes(self, targets):
        """Whether it has started, and has that many targets up."""
        try:
            urllib.request.urlopen(f"{self._url}/-/ready").close()
        except OSError:
            return False
        return len(self.query("up == 1")) == targets

    def broken_rules(self):
        rules = [rule for group in self.ask("rules")["groups"] for rule in group["rules"]]
        assert rules
        return [rule for rule in rules if rule["health"] != "ok"]
