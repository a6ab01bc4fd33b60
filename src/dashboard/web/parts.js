// What several pages are made of.

import { to } from "./address.js";
import { lines, paragraphs } from "./commands.js";
import { el } from "./dom.js";

const TONES = {
  Complete: "good", WaitingForCommand: "waiting", Superseded: "past", Aborted: "past", IncumbentUnhealthy: "incumbent",
  ContenderUnhealthy: "bad", Degraded: "bad", Invalid: "bad", ClusterUnreachable: "held", Blocked: "held",
};
const WAYS = { Kept: "kept", SideBySide: "side by side", InPlace: "in place", Reload: "in place, with no restart" };

export const toneOf = (phase) => TONES[phase] ?? "moving";
export const spaced = (word) => word.replace(/([a-z])([A-Z])/g, "$1 $2");
// An error may start with a name, which keeps its case.
export const sentence = (text) => text.replace(/^(the|there|this|that|you|no|nothing|it)\b/, (word) => word[0].toUpperCase() + word.slice(1)) + (/[.?]$/.test(text) ? "" : ".");
export const andMore = (names, more) => [...names, ...(more > 0 ? [`and ${more} more`] : [])].join(", ");
export const firstOf = (names, most) => andMore(names.slice(0, most), names.length - most);
export const joined = (nodes, separator) => nodes.filter(Boolean).map((node, index) => [index > 0 && separator, node]);

export const pill = (tone, text) => el(`span.pill.${tone}`, text);
export const phasePill = (it) =>
  [pill(it.past ? "past" : toneOf(it.phase), spaced(it.phase)), it.suspended && !it.past && [" ", pill("held", "Suspended")]];
export const achievedStep = (it) => it?.step && el("small", `last achieved: ${it.step}`);
export const releaseLink = (namespace, name) => el("a", { href: to.release(namespace, name) }, name);
export const images = (all) => all.map((image) => el("span.image", { title: image }, image.replace(/(@sha256:.{12}).+/, "$1…")));
export const time = (text) =>
  el("time", { datetime: text }, new Date(text).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }));

// A section can hold the focus of a control that has gone from it.
export const section = (classes, key, ...body) => el(`section.${classes}`, { key, tabindex: -1 }, body);
export const card = (title, ...body) => section("card", title, el("h2", title), body);

export const heading = (trail, title, ...rest) => el(".heading",
  trail.length > 0 && el("nav.trail", { "aria-label": "You are here" },
    joined(trail.map(([text, href]) => el("a", { href }, text)), " / ")),
  el(".title", el("h1", title), rest));

// On a narrow screen a row becomes a block, in which each cell has its head as a label.
export const row = (heads, cells, key) =>
  el("tr", { key }, cells.map((cell, index) => el("td", { "data-label": heads[index] }, el("", cell))));

export const frame = (heads, rows) => el(".scroll",
  el("table", el("thead", el("tr", heads.map((head) => el("th", { scope: "col" }, head)))), el("tbody", rows)));

export const table = (heads, rows, keys = []) => frame(heads, rows.map((cells, index) => row(heads, cells, keys[index])));

export const field = (label, input) => el("label.field", { key: label }, el("span", label), input);

export function ways(groups, ...rest) {
  const rows = groups.map((group) => [
    [el("small", group.kind), group.names.join(", ")],
    pill(group.way === "Kept" ? "past" : "moving", WAYS[group.way]),
    [group.why, group.clusters.length > 0 && el("small", `in ${firstOf(group.clusters, 3)}`)],
  ]);
  return rows.length > 0 && card("Workloads", table(["Workload", "Way", "Why"], rows), rest);
}

// The newest first. Entries of several Releases each name theirs.
export const timeline = (entries) => el("ol.timeline", entries.toReversed().map((entry) =>
  el(`li.${entry.commanded ? "waiting" : toneOf(entry.event)}`, { key: `${entry.releaseUid} ${entry.number}` },
    time(entry.time),
    el("strong", spaced(entry.event)),
    entry.release && [" ", releaseLink(entry.namespace, entry.release)],
    entry.commanded && el("small", entry.user ? `by ${entry.user}` : "the user cannot be proved"),
    el("span.findings", entry.detail))));

// Whether an Application says more than its Release does, as when its template has made none.
export const hasOwnNews = (application, release) => application != null && application.phase !== "Complete" &&
  (application.release !== release?.name || (application.phase !== release.phase && ["Pending", "Invalid", "Blocked", "Superseded"].includes(application.phase)));

export const applicationStatus = (name, it) => section(`verdict.${toneOf(it.phase)}`, "application",
  el("h2", `Application ${name}: ${spaced(it.phase)}`), paragraphs([it.findings]), lines(it.remedies));
