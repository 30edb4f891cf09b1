"""How `history-1/` was made: `python -m tests.stored.record_history FOLDER`. Once released, it is never rebuilt."""

import json
import shutil
import sys
import tempfile
from base64 import b64encode
from pathlib import Path

import redis
from google.protobuf.json_format import MessageToDict

from covary_service import Row
from covary_training.reactor import TARGET, simulate
from tests.service.processes import Redis, Server

MODELS = Path(__file__).parent / "17b60b5" / "models"


def fouled(seed):
    """Rows of which the last 40 have a failed thermometer."""
    frame = simulate(140, seed).drop(columns=TARGET)
    frame.loc[frame.index[100:], "reactor_temp_a"] += 8.0
    return [Row(values, at.timestamp()) for at, values in zip(frame.index, frame.to_dict("records"), strict=True)]


def record(folder, state):
    """Writes an entry of each kind, and leaves rows waiting in the journal. Returns what the server then answers."""
    with Server(MODELS, folder, "--state", state) as server:
        with server.client(operator="shift B") as client:
            rows = fouled(33)
            estimates = client.score("reactor", rows[:-2], unit="R1").results.estimates
            client.submit_lab("reactor", "R1", TARGET, estimates[80, 0, 0], rows[80].time)
            client.command("reactor", "R1", "freeze_bias", TARGET, note="analyser under repair")
            label = client.label("reactor", "R1", "well fouled", note="cleaned")
            for row in rows[-2:]:
                client.score("reactor", row, unit="R1")
            answers = {
                "history": client.history("reactor", "R1", trend=True),
                "onset": client.history("reactor", "R1", event=label.event),
                "label": label,
            }
        server.process.terminate()
        server.process.wait()
    return {name: MessageToDict(answer) for name, answer in answers.items()}


def dump(url):
    """Strings, and sorted sets as pairs of member and score; in base64."""
    with redis.Redis.from_url(url) as store:
        return {
            key.decode(): b64encode(store.get(key)).decode()
            if store.type(key) == b"string"
            else [(b64encode(item).decode(), score) for item, score in store.zrange(key, 0, -1, withscores=True)]
            for key in sorted(store.keys())
            if key != b"covary:replicas"
        }


def main(out, scratch):
    out.mkdir()
    found = {"sqlite-answers": record(scratch / "a", scratch / "state.db")}
    shutil.copy(scratch / "state.db", out)
    with Redis(scratch) as store:
        found |= {"redis-answers": record(scratch / "b", store.url), "redis": dump(store.url)}
    for name, content in found.items():
        (out / f"{name}.json").write_text(json.dumps(content) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
