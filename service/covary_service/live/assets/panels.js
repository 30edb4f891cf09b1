// The parts of the page that are words and tables.

import { html, mark, svg } from "./elements.js";
import { CONDITIONS, age, clock, day, number, reading, spaced, story, summary, verdict } from "./words.js";

export const link = ({ model, unit }) => `#${encodeURIComponent(model)}/${encodeURIComponent(unit)}`;

export function counts(fleet, only) {
  return Object.entries(CONDITIONS).map(([condition, word]) => {
    const count = fleet.counts[condition];
    const attributes = {
      class: count ? condition : `${condition} none`,
      value: condition,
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

export const notice = (headline, advice) =>
  html("div", { class: "card" }, html("div", {}, html("h1", {}, headline), html("p", {}, advice)));

export function banner(unit) {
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
    html("div", {}, html("h1", {}, headline), html("p", {}, advice)),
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

export function events(unit) {
  const today = day(unit.times.at(-1));
  const lines = unit.events.map((event) => {
    const [condition, title, detail] = story(event);
    const when = day(event.time) === today ? clock(event.time) : `${day(event.time)}, ${clock(event.time, false)}`;
    return html(
      "li",
      { class: condition },
      html("time", { class: "soft" }, when),
      mark(),
      html("span", {}, title, html("small", {}, detail)),
    );
  });
  return [html("h2", {}, "Recent events"), lines.length ? html("ol", {}, lines) : html("p", { class: "soft" }, "None")];
}
