// Asks the server once a second, and says so loudly when it stops answering.

import { show } from "./elements.js";
import * as panels from "./panels.js";
import { trends } from "./trends.js";
import { absence, clock, shell } from "./words.js";

const POLL = 1000,
  PATIENCE = 5000; // milliseconds
const DEFAULT_PORT = 50051;
const READOUT = 196; // pixels, as in page.css
const element = (id) => document.getElementById(id);
const narrow = matchMedia("(max-width: 760px)");

let unit = null,
  only = "",
  span = "",
  port = DEFAULT_PORT,
  worklist = null,
  listing = false,
  pointer = null,
  timer = null,
  asked = 0;

async function get(path, query, patience = PATIENCE) {
  // Built from the origin, because fetch refuses an address that has inherited a password.
  const url = new URL(`live/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const reply = await fetch(url, { signal: AbortSignal.timeout(patience) });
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
    const chosen = location.hash === panels.WORKLIST ? null : (named() ?? fleet.units[0]);
    const found = chosen && (await get("unit", { model: chosen.model, unit: chosen.unit, span }));
    if (turn !== asked) return;
    unit = found;
    port = fleet.port;
    render(fleet, chosen);
    element("updated").textContent = clock(Date.now() / 1000);
    element("lost").hidden = true;
    refreshWorklist();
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

/** Apart from the rest, which must not wait while a large fleet's list is made. */
async function refreshWorklist() {
  if (listing) return;
  listing = true;
  worklist = await get("sensors", {}, 12 * PATIENCE).catch((error) => ({ instruments: [], unreadable: error.message }));
  listing = false;
  showWorklist();
}

function showWorklist() {
  const open = location.hash === panels.WORKLIST;
  show("worklist-link", panels.worklistLink(worklist, open));
  show("worklist", open && worklist && panels.worklist(worklist, command("sensors")));
}

/** A command line for this server. */
function command(...words) {
  const local = ["127.0.0.1", "localhost"].includes(location.hostname) && port === DEFAULT_PORT;
  return shell(["covary", ...words, ...(local ? [] : ["--address", `${location.hostname}:${port}`])]);
}

function render(fleet, chosen) {
  const troubled = fleet.counts.bad + fleet.counts.uncertain + fleet.counts.silent;
  document.title = `${troubled ? `(${troubled}) ` : ""}${chosen ? `${chosen.unit} · ` : ""}covary`;
  show("counts", panels.counts(fleet, only));
  show("units", panels.units(fleet, chosen));
  show("faults", panels.faults(fleet, unit));
  const reason = () => panels.notice(...absence(fleet, chosen, command));
  show("verdict", unit ? panels.banner(unit, command) : location.hash !== panels.WORKLIST && reason());
  document.querySelector("main").classList.toggle("old", unit?.condition === "silent");
  show("spans", unit?.times && panels.spans(span));
  show("tags", unit?.times && panels.tags(unit));
  show("events", unit?.times && panels.events(unit, command));
  showWorklist();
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
element("spans").addEventListener("click", ({ target }) => {
  span = target.closest("button")?.value ?? span;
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
