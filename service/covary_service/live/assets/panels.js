// The parts of the page that are words and tables.

import { html, mark, svg } from "./elements.js";
import { CONDITIONS, age, citation, clock, day, moment, number, reading, spaced } from "./words.js";
import { remedies, story, summary, verdict } from "./words.js";

export const WORKLIST = "#sensors";
const SPANS = { "": "Latest rows", "12h": "12 hours", "3d": "3 days", "30d": "30 days", all: "All" };

const link = ({ model, unit }) => `#${encodeURIComponent(model)}/${encodeURIComponent(unit)}`;

export function counts(fleet, only) {
  return Object.entries(CONDITIONS).map(([condition, word]) => {
    const count = fleet.counts[condition];
    const attributes = {
      class: count ? condition : `${condition} none`,
      value: condition,
      "data-key": condition,
      "aria-pressed": condition === only,
    };
    return html("button", attributes, html("b", {}, `${count}`), mark(), word);
  });
}

export function units(fleet, chosen) {
  const lines = fleet.units.map((unit) =>
    html(
      "a",
      {
        class: unit.condition,
        href: link(unit),
        "data-key": link(unit),
        title: CONDITIONS[unit.condition],
        "aria-current": chosen && link(unit) === link(chosen) ? "page" : null,
      },
      mark(),
      html("span", {}, html("b", {}, unit.unit), " ", html("small", {}, unit.model)),
      unit.condition !== "good" && html("span", { class: "why" }, summary(unit)),
    ),
  );
  const hidden = fleet.found - lines.length;
  return [
    lines,
    hidden > 0 && html("p", { class: "soft" }, `${hidden} more. Search to find one.`),
    !fleet.found && html("p", { class: "soft" }, "No units"),
  ];
}

const toRun = (purpose, command) => html("p", { class: "run" }, `${purpose}: `, html("code", {}, command));

export function notice(headline, advice, ...commands) {
  const lines = commands.map((command) => toRun(...command));
  return html("div", { class: "card" }, html("div", {}, html("h1", {}, headline), html("p", {}, advice), lines));
}

/** What is wrong with the server's models or its store, whichever unit is shown. */
export function faults(fleet, unit) {
  const lines = fleet.models
    .filter(({ error }) => error)
    .map(({ name, version, error }) => `Model ${name} did not load${version && ", and its last version still serves"}: ${error}`);
  if (unit?.unreadable) lines.push(`The unit's history cannot be read: ${unit.unreadable}`);
  return lines.map((line) => html("p", { class: "card bad" }, mark(), " ", line));
}

export function banner(unit, command) {
  const [headline, advice] = verdict(unit);
  const time = unit.times?.at(-1);
  return html(
    "div",
    { class: `card ${unit.condition}` },
    html(
      "div",
      { class: "state" },
      html("h2", {}, unit.unit, " ", html("small", { title: unit.version }, unit.model)),
      html("p", { class: "word" }, mark(), CONDITIONS[unit.condition]),
    ),
    html(
      "div",
      {},
      html("h1", {}, headline),
      html("p", {}, advice),
      unit.known_fault && html("p", { class: "known" }, citation(unit.known_fault)),
      remedies(unit).map(([purpose, action, ...rest]) =>
        toRun(purpose, command("unit", action, unit.model, unit.unit, ...rest)),
      ),
    ),
    time != null &&
      html(
        "p",
        { class: "stamp soft" },
        `Row of ${day(time)} ${clock(time)}`,
        html("br", {}),
        `received ${age(unit.age)} ago`,
      ),
  );
}

export function tags(unit) {
  const heads = ["Tag", "Measured", "Corrected", "Range"].map((text) => html("th", { scope: "col" }, text));
  const hidden = unit.tag_count - unit.tags.length;
  return [
    html("table", {}, html("thead", {}, html("tr", {}, heads)), html("tbody", {}, unit.tags.map(tagRow))),
    hidden > 0 && html("p", { class: "soft" }, `${hidden} more tags are not shown.`),
  ];
}

function tagRow(tag) {
  const notes = [
    ...tag.causes.filter((cause) => cause !== "out_of_service").map(spaced),
    tag.out_until && `out of service until ${day(tag.out_until)}, ${clock(tag.out_until, false)}`,
    tag.offset && `offset ${number(tag.offset, tag.scale)} accepted`,
  ];
  return html(
    "tr",
    { class: tag.causes.length || tag.outside ? "uncertain" : null },
    html(
      "th",
      { scope: "row" },
      tag.name,
      tag.engineering_unit && html("span", { class: "soft" }, ` ${tag.engineering_unit}`),
      html("small", {}, notes.filter(Boolean).join(", ")),
    ),
    html("td", {}, reading(tag, tag.measured)),
    html("td", {}, reading(tag, tag.corrected)),
    html("td", {}, !tag.levels.length && tag.high > tag.low && gauge(tag)),
  );
}

/** Where the measured value lies in its training range. */
function gauge(tag) {
  const x = Math.min(Math.max(9 + (30 * (tag.measured - tag.low)) / (tag.high - tag.low), 1.5), 46.5);
  return svg(
    "svg",
    { width: 48, height: 14, role: "img" },
    svg("title", {}, `Trained on ${reading(tag, tag.low)} to ${reading(tag, tag.high)}`),
    svg("path", { class: "track", d: "M12 7h24" }),
    tag.measured != null && svg("path", { class: "pointer", d: `M${x.toFixed(1)} 3v8` }),
  );
}

export function spans(chosen) {
  return Object.entries(SPANS).map(([span, word]) =>
    html("button", { value: span, "data-key": word, "aria-pressed": span === chosen }, word),
  );
}

export function events(unit, command) {
  const today = day(unit.times.at(-1));
  const lines = unit.entries.map((entry) => {
    const [condition, title, detail] = story(entry);
    const known = entry.event?.known_fault;
    return html(
      "li",
      { class: condition },
      html("time", { class: "soft" }, day(entry.time) === today ? clock(entry.time) : moment(entry.time)),
      mark(),
      html("span", {}, title, html("small", {}, detail), known && html("small", { class: "known" }, citation(known))),
      html("span", { class: "soft", title: "Its id" }, `#${entry.id}`),
    );
  });
  return [
    html("h2", {}, "History"),
    lines.length ? html("ol", {}, lines) : html("p", { class: "soft" }, "Nothing has happened"),
    toRun("All of it", command("unit", "history", unit.model, unit.unit)),
  ];
}

export function worklistLink(list, open) {
  const attributes = { href: WORKLIST, "data-key": WORKLIST, "aria-current": open ? "page" : null };
  return html("a", attributes, "Instruments to check", html("b", {}, list && !list.unreadable ? `${list.total}` : "–"));
}

export function worklist({ instruments, total, unreadable }, command) {
  const heads = ["Instrument", "State", "Offset", "Per day", "Since", "Confidence", "Effect on estimates", "Cost"];
  const head = html(
    "tr",
    {},
    heads.map((text) => html("th", { scope: "col" }, text)),
  );
  const none = unreadable ? `The list cannot be read: ${unreadable}` : "No instrument is suspect or shows an offset.";
  return [
    html("h1", {}, "Instruments to check"),
    html("p", { class: "soft" }, "Suspects first, then by cost. A cost of 1 is an estimate's whole expected error."),
    instruments.length
      ? html("table", {}, html("thead", {}, head), html("tbody", {}, instruments.map(instrumentRow)))
      : html("p", {}, none),
    total > instruments.length && html("p", { class: "soft" }, `${total - instruments.length} more.`),
    toRun("The same list", command),
  ];
}

function instrumentRow(each) {
  const signed = (value) => `${value > 0 ? "+" : ""}${number(value)} ${each.engineering_unit}`.trim();
  const where = html("a", { href: link(each), "data-key": link(each) + each.tag }, `${each.unit} · ${each.model}`);
  const cells = [
    each.fault ? `Suspect: ${spaced(each.fault)}` : "Under the limit",
    each.offset ? signed(each.offset) : "–",
    each.trend ? signed(each.trend) : "steady",
    moment(each.since),
    `${Math.round(100 * each.confidence)}%`,
    Object.entries(each.effects).map(([target, effect]) => html("div", {}, `${target} ${number(effect)}`)),
    number(each.cost, Math.max(each.cost, 1)),
  ];
  return html(
    "tr",
    { class: each.fault ? "uncertain" : null },
    html("th", { scope: "row" }, each.tag, html("small", {}, where)),
    cells.map((cell) => html("td", {}, cell)),
  );
}
