// Asks the server once a second, and says so loudly when it stops answering.

import { show } from "./elements.js";
import * as panels from "./panels.js";
import { trends } from "./trends.js";
import { clock } from "./words.js";

const POLL = 1000,
  PATIENCE = 5000; // milliseconds
const READOUT = 196; // pixels, as in page.css
const element = (id) => document.getElementById(id);
const narrow = matchMedia("(max-width: 760px)");

let unit = null,
  only = "",
  pointer = null,
  timer = null,
  asked = 0;

async function get(path, query) {
  // Built from the origin, because fetch refuses an address that has inherited a password.
  const url = new URL(`live/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(PATIENCE) });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply.json();
}

/** The unit that the address names, as #MODEL/UNIT. */
function named() {
  const parts = /^#([^/]+)\/(.+)$/.exec(location.hash);
  try {
    return parts && { model: decodeURIComponent(parts[1]), unit: decodeURIComponent(parts[2]) };
  } catch {
    return { model: parts[1], unit: parts[2] }; // typed with a bare %
  }
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++asked;
  try {
    const fleet = await get("units", { search: element("search").value, only });
    const chosen = named() ?? fleet.units[0];
    const found = chosen && (await get("unit", { model: chosen.model, unit: chosen.unit }));
    if (turn !== asked) return;
    unit = found;
    render(fleet, chosen);
    element("updated").textContent = clock(Date.now() / 1000);
    element("lost").hidden = true;
  } catch (error) {
    if (turn !== asked) return;
    const since = element("updated").textContent;
    element("lost").textContent =
      `No answer from the server${since && ` since ${since}`}. Nothing on this page is current. (${error.message})`;
    element("lost").hidden = false;
    document.title = "No connection · covary";
  }
  timer = setTimeout(refresh, document.hidden ? 10 * POLL : POLL);
}

function render(fleet, chosen) {
  const troubled = fleet.counts.bad + fleet.counts.uncertain + fleet.counts.silent;
  document.title = `${troubled ? `(${troubled}) ` : ""}${chosen ? `${chosen.unit} · ` : ""}covary`;
  show("counts", panels.counts(fleet, only));
  show("units", panels.units(fleet, chosen));
  if (unit) show("verdict", panels.banner(unit));
  else if (chosen)
    show(
      "verdict",
      panels.notice(
        `This server is not scoring ${chosen.unit}`,
        "It has sent no rows, was forgotten, or is on another replica.",
      ),
    );
  else if (troubled + fleet.counts.good)
    show("verdict", panels.notice("No unit matches", "Clear the search or the filter."));
  else
    show(
      "verdict",
      panels.notice("Waiting for the first row", "A unit appears here as soon as a row is scored under its name."),
    );
  document.querySelector("main").classList.toggle("old", unit?.condition === "silent");
  show("tags", unit?.times && panels.tags(unit));
  show("events", unit?.times && panels.events(unit));
  draw();
}

function draw() {
  const card = element("trends");
  if (!unit?.times) return show("trends");
  if (!card.firstChild) card.append(document.createElement("div")); // an empty card is hidden, and has no width
  show("trends", trends(unit, card.clientWidth - (narrow.matches ? 0 : READOUT), pointer));
}

element("counts").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) only = button.value === only ? "" : button.value;
  refresh();
});
element("trends").addEventListener("pointermove", ({ clientX, currentTarget }) => {
  pointer = clientX - currentTarget.getBoundingClientRect().left - (narrow.matches ? 0 : READOUT);
  draw();
});
element("trends").addEventListener("pointerleave", () => {
  pointer = null;
  draw();
});
element("search").addEventListener("input", refresh);
document.addEventListener("visibilitychange", refresh);
addEventListener("hashchange", refresh);
addEventListener("resize", draw);
refresh();
