// The top of a job's page: the verdict, and the lines that prove it.
import { html } from "./dom.js";
import { badge, chips, facts, jobsLink, kindName, outcomeBadge, section } from "./widgets.js";
import { count, inWords } from "./wording.js";

const SITES_SHOWN = 2;
const HOSTS_SHOWN = 8;

/** @param {Group[]} failures */
function sites(failures) {
  const rest = failures.length - SITES_SHOWN;
  return failures.length > 0 && html("div", {},
    ...failures.slice(0, SITES_SHOWN).map(({ title, who, finding }) => {
      const { probe, meaning, message } = finding || {};
      return html("div", { "data-key": title }, html("b", {}, title), `, ${who}`,
        html("div", { class: "muted" }, probe ? probe.value : meaning || message));
    }),
    rest > 0 && html("a", { href: "#failures" }, `and ${count(rest, "more site")}`));
}

/** @param {string[]} hosts */
function hostLinks(hosts) {
  const rest = hosts.length - HOSTS_SHOWN;
  return hosts.length > 0 && html("span", { class: "chips" },
    ...hosts.slice(0, HOSTS_SHOWN).map((host) => jobsLink([["host", host]], host)),
    rest > 0 && `and ${rest} more`);
}

/** @param {JobReport} report */
function newerAttempt({ attempt = 0, attempts, outcome }) {
  const newest = attempts[attempts.length - 1];
  const notice = { id: "newer", class: "notice", "data-key": "newer" };
  if (newest && newest.attempt > attempt) {
    return html("p", notice, "The job has restarted. ",
      html("a", { href: `?attempt=${newest.attempt}` }, `Attempt ${newest.attempt}`),
      ` is newer: ${newest.cause ? newest.cause.summary : newest.verdict}`);
  }
  return outcome === "RECOVERED" && html("p", notice,
    "The job has restarted, and a newer attempt is running or has succeeded.");
}

/** @param {JobReport} report */
function toneOf({ outcome, cause, coverage }) {
  if (cause) return outcome === "FAILED" ? "bad" : "doubtful";
  if (outcome === "SUCCEEDED") return "good";
  return coverage && coverage.warning ? "doubtful" : "plain";
}

/** @param {JobReport} report */
export function verdict(report) {
  const { cause, coverage, attempt, not_found, lines_left_out } = report;
  const name = html("p", { class: "job-name" },
    html("span", {}, "Job ", html("b", {}, report.job_id),
      (!!attempt || report.attempts.length > 1) && `, attempt ${attempt}`),
    chips(report.labels));
  if (not_found) {
    return html("section", { id: "summary", class: "doubtful" }, name, html("h1", {}, not_found),
      html("p", {}, html("a", { href: location.pathname }, "Show the job")));
  }
  return html("section", { id: "summary", class: toneOf(report) },
    name,
    html("h1", {}, cause ? cause.summary : report.verdict),
    html("p", { class: "standing" }, outcomeBadge(report.outcome), cause && kindName(cause.kind),
      cause && cause.action !== "NONE" && badge(inWords(cause.action), "action")),
    coverage && coverage.warning &&
      html("p", { id: "silence", class: "notice", "data-key": "silence" }, coverage.warning),
    newerAttempt(report),
    facts([
      ["Failed at", sites(report.failures)],
      ["Hosts", cause && hostLinks(cause.hosts)],
      ["First", report.first],
      ["Silent ranks", report.silent],
      ["Last said", cause && cause.last_lines.length > 0 &&
        html("pre", {}, cause.last_lines.join("\n"))],
      ["Doubt", cause && cause.doubt],
      ...report.notes.map((note) => /** @type {[string, string]} */ (["Note", note])),
      ["Left out", lines_left_out > 0 && `${count(lines_left_out, "assert line")} at more sites`],
      ["History", report.history],
      ["Next", report.next_step],
      ["Runbook", cause && cause.url &&
        html("a", { href: cause.url, rel: "noreferrer" }, cause.url)],
    ]));
}

/** @param {CauseLine[]} lines */
export function evidence(lines) {
  return lines.length > 0 && section("Evidence", ...lines.map(({ path, line, text }) =>
    html("div", { class: "proof", "data-key": `${path}:${line}` },
      html("code", { class: "muted" }, line ? `${path}, line ${line}` : path),
      html("pre", {}, text))));
}

/** @param {() => string} text */
export function copyButton(text) {
  const label = "Copy the verdict";
  const button = html("button", { id: "copy", "aria-live": "polite" }, label);
  button.addEventListener("click", () => {
    // navigator.clipboard is missing from a page that is served without TLS.
    const supply = (/** @type {ClipboardEvent} */ event) => {
      event.preventDefault();
      if (event.clipboardData) event.clipboardData.setData("text/plain", text());
    };
    document.addEventListener("copy", supply);
    button.textContent = document.execCommand("copy") ? "Copied" : "The browser refused";
    document.removeEventListener("copy", supply);
    setTimeout(() => (button.textContent = label), 2000);
  });
  return button;
}
