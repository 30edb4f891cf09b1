// Numbers, times and reason codes in an operator's words.

export const CONDITIONS = { bad: "Bad", uncertain: "Uncertain", silent: "No data", good: "Good" };

const FAULTS = {
  out_of_service: "is out of service",
  bad_quality: "has bad quality",
  missing: "has no value",
  stale: "is stale",
  instrument_range: "is beyond its instrument range",
  frozen: "is frozen",
  spike: "has spiked",
  inconsistent: "disagrees with the other sensors",
};

// A few words for the list, a headline, and what to do. `suspects` stands for all of FAULTS.
const TROUBLES = {
  dead_feed: [
    "Dead feed",
    "The feed sends zeros, or the same row again and again",
    "There is no estimate. Check the interface that supplies the tags.",
  ],
  not_running: ["Not running", "The unit is not running", "There is no estimate until it runs again."],
  too_few_tags: ["Too few trusted tags", "Too few tags can be trusted", "There is no estimate. Check the data feed."],
  state_lost: [
    "State lost",
    "The unit's lab bias and offsets were lost",
    "Enter any offsets again. Then send a lab result, or confirm the unit.",
  ],
  process_upset: [
    "Process upset",
    "The process is upset",
    "No single sensor explains the readings. Check the plant, and confirm estimates with the lab.",
  ],
  suspects: ["Suspect tags", "Some tags are suspect", "Check the instruments."],
  silent: ["No data"],
  no_model: [
    "Its model is not in service",
    "The unit's model is not in service",
    "Its rows are refused until the model's folder is back. Its state and history are kept.",
  ],
  out_of_service: ["Planned outage", "A tag is out of service as planned", "Its corrected value is used instead."],
  sensor_or_process: [
    "Sensor or process",
    "A tag has moved, and the others cannot tell whether its sensor is right",
    "It is not repaired. Check the instrument and its loop.",
  ],
  extrapolation: [
    "Outside the training range",
    "The plant is outside the training range",
    "Confirm estimates with the lab, and accept it or retrain if this is the new normal.",
  ],
  collinearity: [
    "Sensors disagree",
    "The sensors no longer agree with each other",
    "No sensor has been singled out yet.",
  ],
  no_corrected_value: [
    "No corrected value",
    "A tag has no plausible corrected value",
    "Do not use its corrected value. Retrain if the plant is to stay here.",
  ],
  unusual_pace: [
    "Unusual pace",
    "The tags move further from row to row than in training",
    "Check that no rows are skipped, and that only one feed sends this unit.",
  ],
  unconfirmed: [
    "Lab result needed",
    "An estimate waits for the lab to confirm it",
    "Send a new lab result. If the last one was wrong, correct or retract it.",
  ],
  lab_overdue: [
    "Lab overdue",
    "No lab result has confirmed an estimate for too long",
    "Take a sample and send its result.",
  ],
  bias_at_limit: [
    "Lab bias at its limit",
    "The lab bias is at its limit",
    "The model has drifted from the lab. Check the lab results, then retrain.",
  ],
  state_unavailable: [
    "State store down",
    "The server cannot reach its state store",
    "Rows are answered but not remembered.",
  ],
  out_of_order: ["Rows out of order", "The last row came out of order", "Check the clock of the data feed."],
  repeated: ["Repeated row", "The last row repeats an earlier time", "Check that only one feed sends this unit."],
  gap: ["Gap in the rows", "Rows were missed", "This clears by itself once they come regularly."],
  warming_up: ["Warming up", "The model is warming up", "This clears by itself once it has enough history."],
};

const CAUSES = {
  sensor_fault: "Sensor fault",
  process_upset: "Process upset",
  small_lasting_violation: "Small lasting violation",
  outside_tag_range: "Outside the training range",
  unseen_operating_point: "Operating point not seen in training",
  back_within_limit: "Back within the limit",
  not_running: "The unit stopped",
};

export const spaced = (code) => code.replaceAll("_", " ");
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
const fault = (causes) => FAULTS[Object.keys(FAULTS).find((cause) => causes.includes(cause))];

/** With enough digits to show a hundredth of `scale`. */
export function number(value, scale = Math.abs(value)) {
  if (value == null) return "–";
  const decimals = Math.max(0, 2 - Math.floor(Math.log10(scale || 1)));
  return (Math.abs(value) >= 1e10 || decimals > 9 ? value.toPrecision(4) : value.toFixed(decimals)).replace("-", "−");
}

export const reading = (tag, value) =>
  tag.levels.length && value != null ? (tag.levels[value] ?? "unknown") : number(value, tag.scale);

/** Rows that come without times are counted from zero, and have no date. */
export const counted = (seconds) => Math.abs(seconds) < 1e8;

export function clock(seconds, precise = true) {
  const date = new Date(1000 * seconds);
  if (!counted(seconds)) return date.toTimeString().slice(0, precise ? 8 : 5);
  return `+${Math.floor(seconds / 3600)}${date.toISOString().slice(13, precise ? 19 : 16)}`;
}

export const day = (seconds) =>
  counted(seconds) ? "" : new Date(1000 * seconds).toLocaleDateString("en", { month: "short", day: "numeric" });

export const moment = (seconds) => [day(seconds), clock(seconds, false)].filter(Boolean).join(", ");

export function age(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

function names(all, count = all.length) {
  return all.slice(0, 3).join(", ") + (count > 3 ? ` and ${count - 3} more` : "");
}

/** A few words for the list of units. */
export function summary({ age: seconds, troubles: [worst], suspects }) {
  if (worst === "silent") return `Last row ${age(seconds)} ago`;
  return worst === "suspects" ? `Suspect: ${suspects.join(", ")}` : TROUBLES[worst]?.[0];
}

/** Why no unit is shown: a headline, advice, and commands with their purposes. */
export function absence({ counts, models, loading }, chosen, command) {
  const served = models.filter(({ version }) => version).map(({ name }) => name);
  if (loading) return ["The models are loading", "The first start after an installation takes a few minutes."];
  if (chosen) return [`This server knows no unit ${chosen.unit}`, "It has sent no rows, or was forgotten."];
  if (Object.values(counts).some(Boolean)) return ["No unit matches", "Clear the search or the filter."];
  if (served.length) {
    return [
      "Waiting for the first row",
      `In service: ${names(served)}. A unit appears here as soon as a row is scored under its name.`,
      ["Try it with a file", command("replay", "FILE", "--model", served[0], "--unit", "NAME", "-o", "results.csv")],
    ];
  }
  return [
    models.length ? "No model has loaded" : "There is no model",
    "Put a trained model in the folder that this server watches. It is taken up within seconds.",
    ["Train one", "covary train FILE --target NAME -o models/NAME"],
  ];
}

/** What is wrong with one unit, and what to do. */
export function verdict(unit) {
  const [worst, ...others] = unit.troubles;
  if (worst === "silent") {
    return [
      unit.age == null ? "No row is on record" : `No row has come for ${age(unit.age)}`,
      `Check the data feed.${unit.times ? " What is shown below is old." : ""}`,
    ];
  }
  const moved = unit.drift > 1 ? " The plant has moved far from its training: retrain soon." : "";
  if (!worst) return ["All checks pass", `No sensor is suspect, and neither alert stands.${moved}`];
  const tags = unit.tags ?? [];
  const suspects = tags.filter((tag) => unit.suspects.includes(tag.name));
  const those = (test) => names(tags.filter(test).map((tag) => tag.name));
  const [outside, out] = [those((tag) => tag.outside), those((tag) => tag.causes.includes("out_of_service"))];
  let [, headline, advice] = TROUBLES[worst];
  const unrepaired = unit.troubles.includes("sensor_or_process");
  if (worst === "suspects" && suspects.length)
    [headline, advice] = aboutSuspects(suspects, unit.suspects.length, unrepaired);
  if (worst === "extrapolation" && outside) advice = `Out of range: ${outside}. ${advice}`;
  if (worst === "out_of_service" && out) headline = `Out of service as planned: ${out}`;
  const told = worst === "suspects" && suspects.length === 1 ? "sensor_or_process" : "";
  const also = others.filter((name) => name !== told).map((name) => TROUBLES[name][0]);
  return [headline, advice + (also.length ? ` Also: ${also.join(", ").toLowerCase()}.` : "")];
}

/** What can be done about the gravest trouble: each a purpose, a subcommand of `covary unit`, and its arguments. */
export function remedies({ troubles: [worst], suspects: [tag], targets, tags, known_fault: known }) {
  const label = known ? [] : [["Once the cause is known", "label", "WHAT IT WAS"]];
  const lab = ["Send a result", "lab", targets?.[0]?.name ?? "TARGET", "VALUE", "--sampled-at", "TIME"];
  const changed = [["If this is the new normal", "accept-normal"], ...label];
  const misreads = tags?.[0].causes.some((cause) => cause === "inconsistent" || cause === "frozen");
  const out = tags?.find(({ out_until: until }) => until)?.name;
  const forget = [["If the unit is gone for good", "forget"]];
  const found = {
    suspects: [["While it is repaired", "take-out", tag, "--for", "8h"], ...(misreads ? label : [])],
    process_upset: changed,
    extrapolation: changed,
    collinearity: changed,
    state_lost: [["Once they are right again", "confirm"]],
    unconfirmed: [lab],
    lab_overdue: [lab],
    bias_at_limit: [["See the results", "show"]],
    out_of_service: out && [["To end it early", "return", out]],
    silent: forget,
    no_model: forget,
  };
  return found[worst] ?? [];
}

/** Words as a POSIX shell reads them. Names come from callers, and must not run as commands when pasted. */
export const shell = (words) =>
  words.map((word) => (/^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");

export function citation({ label, likeness, own }) {
  const note = label.note && `: ${label.note}`;
  if (own) return `Labelled “${label.text}”${note}`;
  return `${Math.round(100 * likeness)}% like “${label.text}” on ${label.unit}, ${moment(label.time)}${note}`;
}

function aboutSuspects(suspects, count, unrepaired) {
  if (count > 1) {
    const all = names(
      suspects.map((tag) => tag.name),
      count,
    );
    const lacking = suspects.filter((tag) => tag.corrected == null).map((tag) => tag.name);
    const repair = lacking.length
      ? `There is no corrected value for ${names(lacking)}.`
      : "Their corrected values are used instead.";
    return [`${count} tags are suspect: ${all}`, `${repair} Check the instruments.`];
  }
  const [tag] = suspects;
  const corrected = `${reading(tag, tag.corrected)} ${tag.engineering_unit}`.trim();
  const measured = tag.measured == null ? "" : `It reads ${reading(tag, tag.measured)}. `;
  let repair = `The corrected value, ${corrected}, is used instead.`;
  if (unrepaired) repair = "The other tags cannot tell whether that is the sensor or the process, so it is not repaired.";
  if (tag.corrected == null) repair = "It has no corrected value.";
  return [`${tag.name} ${fault(tag.causes)}`, `${measured}${repair} Check the instrument.`];
}

function aboutFault({ cause, onset, tags: [{ offset, probability }], tag_count: count }, time) {
  if (cause in FAULTS || count > 1) return capital(spaced(cause));
  const size = cause === "offset" || cause === "drift" ? ` of ${number(offset)}` : "";
  const since = onset != null && onset < time ? ` since ${day(onset) === day(time) ? clock(onset, false) : moment(onset)}` : "";
  return `${capital(cause)}${size}${since}, ${Math.round(100 * probability)}% likely`;
}

const joined = (...parts) => parts.filter(Boolean).join(": ");

/** A history entry's condition, title and detail. */
export function story({ time, event, command, lab, label, model_change: change, model_version: version }) {
  if (command) {
    const { action, name, note } = command.command;
    return ["silent", joined(capital(spaced(action.replace("ACTION_", "").toLowerCase())), name), joined(command.who, note)];
  }
  if (lab) {
    const { value, sampled_at: sampled, outcome } = lab.result;
    return ["silent", `Lab result not used: ${spaced(outcome)}`, `${lab.target} ${value}, sampled ${moment(sampled)}`];
  }
  if (label) return ["silent", `Labelled #${label.event} “${label.text}”`, joined(label.who, label.note)];
  if (change) return ["silent", change.replaces ? "Model changed" : "First row", `Version ${version}`];
  const involved = event.tags.map(({ tag }) => tag);
  const tags = names(involved, event.tag_count);
  if (event.kind === "acceptance") return ["silent", "Accepted as normal", joined("It had stood long enough", tags)];
  if (event.kind === "suspect") {
    if (event.cause === "out_of_service") return ["silent", `Planned outage: ${tags}`];
    return event.raised ? ["uncertain", `Suspect: ${tags}`, aboutFault(event, time)] : ["good", `Trusted again: ${tags}`];
  }
  if (event.kind === "upset") return event.raised ? ["uncertain", "Upset began", tags] : ["good", "Upset ended"];
  const detail = (CAUSES[event.cause] ?? spaced(event.cause)) + (tags && `: ${tags}`);
  return [
    event.raised ? "uncertain" : "good",
    `Alert ${event.raised ? "raised" : "cleared"}: ${TROUBLES[event.kind][0].toLowerCase()}`,
    detail,
  ];
}
