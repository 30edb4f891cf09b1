import re
import shlex
import shutil
import signal
import time

import pytest
from click.testing import CliRunner

from covary_cli.main import main
from tests.service import plant
from tests.service.live.scenes import FAILING, play
from tests.service.processes import Server, program, until

pytestmark = pytest.mark.browser
MARKUP = '<b id="made">A/B & 100% #1</b>'


def test_an_operator_finds_the_trouble(guarded):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    origin, requests, errors = f"http://127.0.0.1:{guarded.metrics_port}", [], []
    with sync_playwright() as playwright, guarded.client(token=f"{'score':-<16}") as client:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(http_credentials={"username": "anyone", "password": f"{'read':-<16}"})
        page.on("request", lambda request: requests.append((request.method, request.url)))
        page.on("console", lambda message: errors.append(message.text))  # breaches of the policy come here
        page.on("pageerror", lambda error: errors.append(error))
        verdict, units = page.locator("#verdict"), page.locator("#units a")
        page.goto(f"{origin}/#reactor/R-drifting")
        expect(verdict).to_contain_text("knows no unit R-drifting")

        play(client, {"R-drifting": "drifting", "R-healthy": "healthy", "R-far": "excursion"}, 120)
        expect(verdict).to_contain_text(f"{FAILING} disagrees with the other sensors")
        expect(page.locator("#events")).to_contain_text("Alert raised: sensors disagree")
        expect(page.locator("#events")).to_contain_text(f"Suspect: {FAILING}")
        for layer in ("estimate", "interval", "lab", "measured", "corrected", "index", "limit"):
            drawn = page.locator(f".trend > svg .{layer}").first
            expect(drawn).to_have_attribute("d", re.compile(r"^M[-\d. MLHmhlz]+$"))
            until(lambda drawn=drawn: drawn.evaluate("path => path.getBBox().width") > 200)
        page.locator(".trend > svg").first.hover()
        expect(page.locator(".tip").nth(1)).to_contain_text("measured")

        def without_corrected_values(route):
            unit = route.fetch().json()
            for tag in unit["tags"]:
                tag["corrected"] = None
                if "trend" in tag:
                    tag["trend"]["corrected"][-1] = None
            route.fulfill(json=unit)

        page.route(re.compile(r"/live/unit\?"), without_corrected_values)
        expect(verdict).to_contain_text("It has no corrected value.")
        page.unroute_all(behavior="wait")

        units.filter(has_text="R-far").click()
        expect(verdict).to_contain_text("outside the training range")
        expect(page.locator("#trends")).to_contain_text("Above its range")
        page.get_by_role("button", name="Good").click()
        expect(units.filter(has_text="R-far")).to_have_count(0)
        units.filter(has_text="R-healthy").click()
        expect(verdict).to_contain_text("All checks pass")
        page.get_by_role("button", name="Good").click()

        client.score("reactor", {plant.model().schema.tags[0]: None}, unit=MARKUP)
        client.command("reactor", MARKUP, "freeze_bias", "concentration", note=MARKUP)
        page.get_by_label("Find a unit").fill("a/b &")
        expect(units).to_have_count(1)
        units.click()
        expect(verdict).to_contain_text(MARKUP)
        expect(verdict).to_contain_text("Too few tags")
        expect(page.locator("#events")).to_contain_text(MARKUP)
        expect(page.locator("#made")).to_have_count(0)
        assert not errors
        assert all(method == "GET" and url.startswith(origin) for method, url in requests)

        guarded.process.send_signal(signal.SIGSTOP)
        try:
            expect(page.get_by_role("alert")).to_contain_text("Nothing on this page is current")
        finally:
            guarded.process.send_signal(signal.SIGCONT)
        expect(page.get_by_role("alert")).to_be_hidden()


def test_from_an_empty_server_to_the_morning_after(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    models, stem = tmp_path / "models", "Öfen of the north plant, second line, reactor "
    models.mkdir()
    with sync_playwright() as playwright, Server(models, tmp_path / "server") as server:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        errors, verdict, units = [], page.locator("#verdict"), page.locator("#units a")
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"http://127.0.0.1:{server.metrics_port}/")
        expect(verdict).to_contain_text("There is no model")
        shutil.copytree(plant.BUNDLE, models / "reactor", ignore=shutil.ignore_patterns("*.npz"))
        expect(page.locator("#faults")).to_contain_text("Model reactor did not load")
        plant.install(models / "reactor")
        expect(verdict).to_contain_text("covary replay FILE --model reactor")

        with server.client() as client:
            for name in "AB":
                client.score("reactor", plant.table(plant.healthy(), 0, 360), unit=stem + name)
            expect(units).to_have_count(2)
            for name in units.locator("b").all():  # its end is in sight
                assert name.evaluate("b => b.getBoundingClientRect().right <= b.closest('a').offsetWidth")
            units.first.focus()
            client.score("reactor", plant.table(plant.faulty(400, 360), 360), unit=stem + "B")
            client.command("reactor", stem + "B", "take_out", "feed_flow", time.time() + 600)
            client.score("reactor", plant.by_name(plant.faulty(400, 360), -1), unit=stem + "B")
            client.label("reactor", stem + "B", MARKUP)
        expect(units.first).to_contain_text(stem + "B")
        expect(units.last).to_be_focused()

        server.kill()
        server.start()
        expect(verdict).to_contain_text(f"{plant.failing_tag().name} disagrees with the other sensors")
        expect(verdict).to_contain_text(f"Labelled “{MARKUP}”")
        expect(page.locator("#events")).to_contain_text("Alert raised: sensors disagree")
        estimate = page.locator(".trend > svg .estimate")
        latest = estimate.get_attribute("d")
        page.get_by_role("button", name="All", exact=True).click()
        until(lambda: estimate.get_attribute("d").count("L") > latest.count("L") > 200)
        _, *words = shlex.split(page.locator("#events code").inner_text())
        assert "alert raised: sensors disagree" in CliRunner().invoke(main, words).output

        page.get_by_label("Find a unit").fill("ofen of the north plant, second line, reactor a ")
        expect(units).to_have_count(1)
        page.get_by_role("link", name="Instruments to check").click()
        expect(page.locator("#worklist tbody tr")).to_have_text([re.compile(f"{plant.failing_tag().name}{stem}B")])
        shutil.rmtree(models / "reactor")
        expect(units).to_contain_text("Its model is not in service")
        expect(page.locator("#made")).to_have_count(0)
        assert not errors
