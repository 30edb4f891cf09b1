// A trend as SVG. All of a unit's charts share one frame: its times, width and cursor.

import { svg } from "./elements.js";
import { clock, counted, day, number } from "./words.js";

const LEFT = 58,
  RIGHT = 18,
  TOP = 6,
  AXIS = 18,
  TICK_SPACING = 22; // pixels
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/** `pointer` is in pixels from the charts' left edge, or null. */
export function frame(times, width, pointer) {
  const end = times.at(-1),
    start = Math.min(times[0], end - 1);
  const x = (time) => LEFT + ((time - start) / (end - start)) * (width - LEFT - RIGHT);
  const steps = times.slice(1).map((time, i) => time - times[i]);
  // Older rows are thinned, so a gap must stand out from its neighbours.
  const gaps = times.map(
    (_, i) => steps[i - 1] > 5 * Math.max(steps[i - 2] ?? 0, steps[i] ?? 0, (end - start) / 200) && steps.length > 2,
  );
  const distance = (i) => Math.abs(x(times[i]) - pointer);
  const cursor = pointer >= LEFT ? times.reduce((best, _, i) => (distance(i) < distance(best) ? i : best), 0) : null;
  return { times, start, end, width, x, gaps, cursor };
}

/** Fits `values`, and spans at least `least`, so that noise does not look like movement. */
export function linear(values, least, height) {
  const known = values.filter((value) => value != null);
  const [lowest, highest] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 0];
  const middle = (lowest + highest) / 2,
    half = 0.56 * Math.max(highest - lowest, least, 1e-12 * Math.abs(middle), 1e-30);
  const finest = (2 * half * TICK_SPACING) / height,
    power = 10 ** Math.floor(Math.log10(finest));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= finest) ?? 10);
  const ticks = multiples(step, middle - half, middle + half).map((tick) => [tick, number(tick, 100 * step)]);
  const clamp = (value) => Math.min(Math.max(value, middle - half), middle + half);
  return { share: (value) => (value - middle + half) / (2 * half), ticks, clamp };
}

/** For an index: the limit stays in sight however large it grows. */
export function compressed(values) {
  const top = Math.max(2, 1.15 * Math.max(...values));
  const share = (value) => Math.log1p(2 * value) / Math.log1p(2 * top);
  const power = 10 ** Math.floor(Math.log10(top));
  const highest = power * [5, 2, 1].find((factor) => factor * power <= top);
  return {
    share,
    ticks: [
      [0, "0"],
      [1, "limit 1"],
      [highest, highest < 1e6 ? `${highest}` : highest.toExponential(0)],
    ],
  };
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.max(0, Math.floor(to / step) - first + 1) }, (_, i) => (first + i) * step);
}

/** The stretches of consecutive samples that pass `test`. */
function runs({ times, gaps }, test) {
  const found = [];
  times.forEach((_, i) => {
    if (!test(i)) return;
    if (!gaps[i] && found.at(-1)?.at(-1) === i - 1) found.at(-1).push(i);
    else found.push([i]);
  });
  return found;
}

export const SYMBOLS = { lab: "m0 -5l5 5l-5 5l-5 -5z", unused: "m-3 -3l6 6m0 -6l-6 6" };

/** A layer has a class, `kind`, and one of: `line`; `low` and `high`; `when`; `level`; `points`. */
export function chart(shared, { title, height, scale, layers, tip, axis }) {
  const { times, width, x, cursor } = shared,
    right = width - RIGHT,
    bottom = height - 4;
  const y = (value) => (bottom - scale.share(value) * (bottom - TOP)).toFixed(1);
  const along = (run, values) => run.map((i) => `${x(times[i]).toFixed(1)} ${y(values[i])}`).join("L");
  const path = (kind, parts) => svg("path", { class: kind, d: parts.join("") });

  function draw({ line, low, high, when, level, points, kind }) {
    if (line) return runs(shared, (i) => line[i] != null).map((run) => `M${along(run, line)}h0`);
    if (low) {
      const known = runs(shared, (i) => low[i] != null && high[i] != null);
      return known.map((run) => `M${along(run, high)}L${along([...run].reverse(), low)}z`);
    }
    if (when) {
      const until = (i) => x(times[shared.gaps[i + 1] === false ? i + 1 : i]) + 1;
      return runs(shared, when).map(
        (run) => `M${x(times[run[0]]) - 1} ${TOP}H${until(run.at(-1))}V${bottom}H${x(times[run[0]]) - 1}z`,
      );
    }
    return points
      ? points.map(({ time, value }) => `M${x(time)} ${y(value)}${SYMBOLS[kind]}`)
      : [`M${LEFT} ${y(level)}H${right}`];
  }

  const ticks = timeTicks(shared),
    at = cursor == null ? null : x(times[cursor]),
    flipped = at > width / 2;
  return svg(
    "svg",
    { width, height: height + (axis ? AXIS : 0), role: "img", "aria-label": title },
    path("grid", [
      ...scale.ticks.map(([value]) => `M${LEFT} ${y(value)}H${right}`),
      ...ticks.map(([time]) => `M${x(time)} ${TOP}V${bottom}`),
    ]),
    scale.ticks.map(([value, label]) =>
      svg("text", { x: LEFT - 7, y: y(value), dy: 3.5, "text-anchor": "end", ...squeezed(label) }, label),
    ),
    axis && ticks.map(([time, label]) => svg("text", { x: x(time), y: height + 12, "text-anchor": "middle" }, label)),
    layers.map((layer) => path(layer.kind, draw(layer))),
    at != null && [
      path("cursor", [`M${at} ${TOP}V${bottom}`]),
      svg(
        "text",
        { class: "tip", x: at + (flipped ? -8 : 8), y: TOP + 12, "text-anchor": flipped ? "end" : "start" },
        `${clock(times[cursor])} · ${tip(cursor)}`,
      ),
    ],
  );
}

// A number that lost its first digits at the edge would be misread.
const squeezed = (label) => label.length > 7 && { textLength: LEFT - 8, lengthAdjust: "spacingAndGlyphs" };

function timeTicks({ start, end, width }) {
  const least = ((end - start) * 75) / Math.max(width - LEFT - RIGHT, 75);
  const step = TIME_STEPS.find((seconds) => seconds >= least) ?? 86400 * Math.ceil(least / 86400);
  const zone = counted(end) ? 0 : -60 * new Date(1000 * end).getTimezoneOffset();
  return multiples(step, start + zone, end + zone).map((local) => [
    local - zone,
    local % 86400 || counted(end) ? clock(local - zone, step < 60) : day(local - zone),
  ]);
}
