// A card for each site or error, with all that is known about it.
import { html } from "./dom.js";
import { facts, swatch } from "./widgets.js";
import { count, errorTitle, siteName, when, who } from "./wording.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {[string, Child][]} Facts */

/** @param {string | undefined} text */
function code(text) {
  return text && html("code", {}, text);
}

/** @param {string[]} lines */
function quote(lines) {
  return lines.length > 0 && html("pre", {}, lines.join("\n"));
}

/**
 * @param {Evidence} evidence
 * @param {boolean} asynchronous the host learns of a kernel's failure only at a later call
 * @returns {Facts}
 */
function whereabouts({ context, frame, seen }, asynchronous) {
  const caveat = asynchronous && html("span", { class: "muted" }, " may be later than the fault");
  const call = frame && code(`${frame.file}:${frame.line} in ${frame.function}`);
  return [
    ["Before", quote(context)],
    ["Python", call && html("span", {}, call, caveat)],
    ["Log", seen && seen.path && code(`${seen.path}, line ${seen.line}`)],
  ];
}

/**
 * @param {Finding} finding
 * @returns {Facts}
 */
function findingFacts(finding) {
  const { launch, threads, thread, block } = finding;
  const values = finding.values.map(({ type, text }) =>
    html("span", { class: "chip" }, code(text), html("span", { class: "muted" }, ` ${type}`)));
  const amount = threads ? `at least ${threads}` : `${count(finding.lines, "line")} printed`;
  const first = thread ? `; the first was block [${block}], thread [${thread}]` : "";
  const stream = launch && launch.stream ? `, stream ${launch.stream}` : "";
  return [
    ["Says", finding.message],
    ["Values", values.length > 0 && html("span", { class: "chips" }, ...values)],
    ["Means", finding.meaning],
    ["Also says", quote(finding.later_messages)],
    ["Threads", amount + first],
    ["Kernel", finding.function !== "unknown" && code(finding.function)],
    ["Source", code(finding.file)],
    ["Launch", launch && code(`${launch.kernel} from ${launch.file}:${launch.line}${stream}`)],
    ...whereabouts(finding, true),
  ];
}

/**
 * @param {{title: string, colour: string, members: string, headline?: string}} head
 * @param {Evidence} evidence
 * @param {Facts} entries
 */
function card({ title, colour, members, headline }, evidence, entries) {
  return html("article", { class: `card ${colour}` },
    html("header", {},
      html("h3", {}, swatch(colour), title),
      html("span", { class: "members" }, members),
      html("span", { class: "muted" }, when(evidence.seen))),
    headline && html("pre", { class: "headline" }, headline),
    facts(entries));
}

/**
 * @param {Finding} finding
 * @param {string} colour
 * @param {string} members
 * @param {Facts} more
 */
export function findingCard(finding, colour, members = who(finding), more = []) {
  const head = { title: siteName(finding), colour, members, headline: finding.condition };
  return card(head, finding, [...findingFacts(finding), ...more]);
}

/**
 * @param {HostError} error
 * @param {string} colour
 * @param {string} members
 * @param {Facts} more
 */
export function errorCard(error, colour, members = who(error), more = []) {
  const asynchronous = error.kind === "DEVICE_ASSERT" || error.kind === "GPU_FAULT";
  const head = { title: errorTitle(error), colour, members, headline: error.text };
  return card(head, error, [...whereabouts(error, asynchronous), ...more]);
}

/**
 * @param {Group} group
 * @param {string} colour
 */
export function groupCard(group, colour) {
  /** @type {Facts} */
  const more = group.processes === 1 ? [] : [
    ["Shown for", who(group.finding || group.error)],
    ["Hosts include", group.hosts.join(", ")],
  ];
  return group.finding
    ? findingCard(group.finding, colour, group.who, more)
    : errorCard(group.error, colour, group.who, more);
}
