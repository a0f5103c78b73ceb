// Each process's first failure in order, and then the first victims.
import { html } from "./dom.js";
import { siteColour } from "./rank_states.js";
import { folded, section, swatch } from "./widgets.js";
import { duration, groupTitle, moment, timeOfDay, who } from "./wording.js";

const ROWS_SHOWN = 8;
// The report's timeline stops there.
const MOST_ONSETS = 100;

/** @param {number} milliseconds */
function offset(milliseconds) {
  const size = Math.abs(milliseconds);
  const amount = size < 10000 ? `${(size / 1000).toFixed(2)} s` : duration(size);
  return (milliseconds < 0 ? "-" : "+") + amount;
}

/** @param {{timeline: Onset[], titles: string[], victims: Group[]}} data */
export function timeline({ timeline: onsets, titles, victims }) {
  if (onsets.length === 0) return undefined;
  const events = [
    ...onsets.map(({ who: name, group, seen }) =>
      ({ name, what: titles[group], colour: siteColour(group), seen })),
    ...victims.flatMap((group) => {
      if (!group.error) return [];
      const what = `First victim: ${groupTitle(group).toLowerCase()}`;
      return [{ name: who(group.error), what, colour: "victim", seen: group.error.seen }];
    }),
  ];

  // Times on different clocks cannot share an axis.
  const origin = moment(events[0].seen);
  const delays = events.map(({ seen }) => {
    const at = moment(seen);
    return at && origin && at.local === origin.local ? at.time - origin.time : undefined;
  });
  const earliest = Math.min(...delays.map((delay) => delay || 0));
  const span = Math.max(...delays.map((delay) => delay || 0)) - earliest;

  const rows = events.map(({ name, what, colour, seen }, i) => {
    const delay = delays[i];
    const dot = swatch(colour);
    dot.style.left = `${span > 0 ? (100 * ((delay || 0) - earliest)) / span : 0}%`;
    const place = seen && seen.line ? `line ${seen.line}` : "no time";
    const time = i === 0 && origin ? timeOfDay(origin.time).slice(11) : undefined;
    return html("div", { class: "onset" },
      html("span", { class: "time" }, time || (delay === undefined ? place : offset(delay))),
      html("span", { class: "who" }, name),
      html("span", { class: "what muted" }, what),
      html("span", { class: delay === undefined ? "untimed" : "track" }, dot));
  });
  return section("Timeline",
    folded(rows.slice(0, onsets.length), ROWS_SHOWN),
    onsets.length === MOST_ONSETS && html("p", { class: "muted" }, "Later ones are left out."),
    ...rows.slice(onsets.length));
}
