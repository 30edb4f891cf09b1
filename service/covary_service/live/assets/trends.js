// One unit's stack of trends: estimates, tags in trouble, and the two indices.

import { SYMBOLS, chart, compressed, frame, linear } from "./chart.js";
import { html, mark, svg } from "./elements.js";
import { capital, number, reading } from "./words.js";

const STATUSES = ["good", "uncertain", "bad"];
const ESTIMATES = {
  good: "Good estimate",
  uncertain: "Uncertain estimate",
  bad: "No estimate",
  silent: "Old estimate",
};
const QUESTIONS = { collinearity: "Do the sensors agree?", extrapolation: "Is this like the training data?" };

export function trends(unit, width, pointer) {
  const shared = frame(unit.times, width, pointer);
  const charted = unit.tags.filter((tag) => tag.trend);
  // With nothing in trouble the others take the room.
  const roomy = charted.length === 0;
  const old = unit.condition === "silent";
  return [
    unit.targets.map((target) => estimate(shared, target, roomy && unit.targets.length === 1 ? 300 : 200, old)),
    charted.map((tag) => sensor(shared, tag, charted.length > 1 ? 92 : 150)),
    Object.entries(unit.indices).map(([kind, index], k) => limit(shared, kind, index, roomy ? 130 : 100, k === 1)),
  ];
}

const row = (readout, picture) =>
  html("section", { class: "trend" }, html("div", { class: "readout" }, readout), picture);

function key(kind, label, value) {
  const area = ["interval", "range", "trouble"].includes(kind);
  const d = SYMBOLS[kind] ? `M8 6${SYMBOLS[kind]}` : area ? "M0 1h16v10h-16z" : "M1 6h14";
  const swatch = svg("svg", { width: 16, height: 12 }, svg("path", { class: kind, d }));
  return html("p", { class: "key" }, swatch, html("span", {}, `${label} `, html("b", {}, value)));
}

function estimate(shared, target, height, old) {
  const { values, low, high, status, expected_error: expected } = target;
  const text = (value) => number(value, 10 * expected);
  const condition = old ? "silent" : STATUSES[status.at(-1)];
  const inSight = target.labs.filter(
    ({ time, outcome }) => time >= shared.start && time <= shared.end && outcome !== "duplicate",
  );
  const used = inSight.filter(({ outcome }) => outcome === "accepted");
  const last = target.labs.findLast(({ outcome }) => outcome === "accepted");
  const scale = linear([...low, ...high, ...values, ...used.map(({ value }) => value)], 4 * expected, height);
  // A mistyped result must not flatten the trend, so it is pinned to the edge.
  const unused = inSight.filter((lab) => !used.includes(lab)).map((lab) => ({ ...lab, value: scale.clamp(lab.value) }));
  const interval = (i) => `${text(low.at(i))} to ${text(high.at(i))}`;
  return row(
    [
      html("h2", {}, target.name),
      html("p", { class: "now large" }, text(values.at(-1)), " ", html("small", {}, target.engineering_unit)),
      html("p", { class: `word ${condition}` }, mark(), ` ${ESTIMATES[condition]}`),
      key("interval", "90%", low.at(-1) == null ? "–" : interval(-1)),
      key("lab", "Last lab", last ? text(last.value) : "none yet"),
      status.includes(1) && key("trouble", "While uncertain"),
      unused.length > 0 && key("unused", "Lab result not used"),
      target.lab_error != null &&
        html(
          "p",
          { class: "key" },
          `Error against lab ${text(target.lab_error)},`,
          html("br", {}),
          `in training ${text(expected)}`,
        ),
      target.bias_frozen && html("p", { class: "key" }, "The lab bias is frozen"),
    ],
    chart(shared, {
      title: `${target.name}, with its 90% interval and lab results`,
      height,
      scale,
      axis: true,
      layers: [
        { kind: "trouble", when: (i) => status[i] === 1 },
        { kind: "void", when: (i) => status[i] === 2 },
        { kind: "interval", low, high },
        { kind: "estimate", line: values },
        { kind: "lab", points: used },
        { kind: "unused", points: unused },
      ],
      tip: (i) => (values[i] == null ? "no estimate" : `${text(values[i])} (${interval(i)}), ${STATUSES[status[i]]}`),
    }),
  );
}

function sensor(shared, tag, height) {
  const { measured, corrected, suspects } = tag.trend;
  const ranged = tag.outside && !tag.causes.length;
  const side = (tag.corrected ?? tag.measured) > (tag.low + tag.high) / 2 ? "Above" : "Below";
  const state = ranged ? `${side} its range` : tag.causes.includes("out_of_service") ? "Planned outage" : "Suspect";
  const text = (value) => reading(tag, value);
  const scale = linear([...measured, ...(ranged ? [tag.low, tag.high] : corrected)], tag.scale, height);
  const [low, high] = [tag.low, tag.high].map((end) => shared.times.map(() => end));
  return row(
    [
      html("h2", {}, tag.name, " ", html("small", {}, tag.engineering_unit)),
      ranged || tag.causes.length
        ? html("p", { class: "word uncertain" }, mark(), ` ${state}`)
        : html("p", { class: "word good" }, mark(), " Trusted again"),
      key("measured", "Measured", text(tag.measured)),
      ranged
        ? key("range", "Trained", `${text(tag.low)} to ${text(tag.high)}`)
        : key("corrected", "Corrected", text(tag.corrected)),
    ],
    chart(shared, {
      title: `${tag.name}, measured against ${ranged ? "its training range" : "corrected"}`,
      height,
      scale,
      layers: [
        { kind: "trouble", when: (i) => suspects[i] },
        ...(ranged
          ? [{ kind: "range", low, high }]
          : [
              { kind: "offset", low: measured.map((value, i) => (suspects[i] ? value : null)), high: corrected },
              { kind: "corrected", line: corrected },
            ]),
        { kind: "measured", line: measured },
      ],
      tip: (i) => `measured ${text(measured[i])}, corrected ${text(corrected[i])}`,
    }),
  );
}

function limit(shared, kind, { values, alerts }, height, axis) {
  const text = (value) => number(value, Math.max(value, 1));
  const alerting = alerts.at(-1) > 0;
  return row(
    [
      html("h2", {}, capital(kind)),
      html("p", { class: alerting ? "now uncertain" : "now" }, text(values.at(-1))),
      alerting && html("p", { class: "word uncertain" }, mark(), " Alert"),
      html("p", { class: "soft" }, QUESTIONS[kind]),
    ],
    chart(shared, {
      title: `The ${kind} index against its limit`,
      height,
      scale: compressed(values),
      axis,
      layers: [
        { kind: "trouble", when: (i) => alerts[i] },
        { kind: "limit", level: 1 },
        { kind: "index", line: values },
      ],
      tip: (i) => text(values[i]) + (alerts[i] ? ", alert" : ""),
    }),
  );
}
