// One Release: how it is doing and whose fault that is, what to type, and what has happened to it.

import { buttons } from "../actions.js";
import { route, to } from "../address.js";
import { get } from "../api.js";
import { command, lines, paragraphs } from "../commands.js";
import { el } from "../dom.js";
import {
  applicationStatus, card, firstOf, hasOwnNews, heading, images, joined, phasePill, releaseLink, section, timeline, toneOf,
} from "../parts.js";
import { BLAME_TONES, rollout } from "./rollout.js";

const MOST_RELEASES = 6;
const VERDICTS = {
  incumbent: "The incumbent is unhealthy",
  release: "This release is unhealthy",
  cluster: "A cluster does not answer",
  other: "The rollout is held",
};

export const title = ({ namespace, name }) => `${name} · ${namespace}`;
export const load = ({ namespace, name }) => get(route(["namespaces", namespace, "releases", name, "page"]));
export const refused = ({ namespace, name }) => el("p", "If it was deleted, its application may have its history. ",
  el("a", { href: to.fleet({ namespace, q: name.replace(/-\d+$/, "") }) }, `Search the namespace ${namespace}`), ", or open ",
  el("a", { href: to.application(namespace, name) }, `the application ${name}`), ".");

export function top(data, view) {
  const { namespace, name, application } = data.release;
  const trail = [[namespace, to.fleet({ namespace })], [application, to.application(namespace, application)]];
  const tab = (text, own) => el("a", { href: to.release(namespace, name, { view: own }), "aria-current": own === view && "page" }, text);
  return [
    heading(trail, name, phasePill(data.release), buttons(data)),
    el("nav.tabs", { "aria-label": "Views of this Release" }, tab("Status", undefined), tab("Diff", "diff")),
  ];
}

function sides(it) {
  const side = (role, name, trouble, isHealthy, tone) =>
    el(`.side.${trouble ? tone : isHealthy ? "good" : "past"}`, el("small", role), el("strong", name),
      el("span", trouble ?? (isHealthy ? "No fault found." : "Its health is unknown.")));
  // Once it has completed, there is only one side.
  return (it.trouble || it.incumbentTrouble) && it.incumbent && !it.completed && el(".sides",
    side("Incumbent", it.incumbent, it.incumbentTrouble, it.incumbentHealthy, "incumbent"),
    !it.aborted && side("This release", it.name, it.trouble ?? (it.blame === "release" ? "It is held: see below." : null), it.healthy, "bad"));
}

function verdict(it, releases) {
  const headline = it.past ? "This Release no longer decides what runs"
    : it.phase === "Invalid" ? "This release cannot be installed" : VERDICTS[it.blame];
  const newest = it.past && releases.find((other) => !other.past);
  const fact = (label, text) => text && el("p.message", { key: label }, el("strong", `${label}: `), text);
  return section(`verdict.${it.past ? "past" : BLAME_TONES[it.blame] ?? (it.suspended ? "held" : null) ?? toneOf(it.phase)}`, "verdict",
    headline && el("h2", headline), sides(it), el(".told", paragraphs([it.findings])),
    newest && el("p", "The newest is ", releaseLink(it.namespace, newest.name), "."),
    fact("Forced", it.forced), fact("Gates skipped", it.skippedGates),
    it.behind && el("p.quiet", "Baton has yet to answer the latest change."),
    el(".commands", it.next.map(command), lines(it.remedies)));
}

function about(it, releases) {
  // An incumbent may have been adopted or deleted, and clusters may have different ones.
  const named = (name) => (releases.some((other) => other.name === name) ? releaseLink(it.namespace, name) : name);
  const some = (all, draw) => all?.length > 0 && draw(all);
  const facts = [
    ["Images", some(it.images, images)],
    [it.completed ? "Replaced" : "Incumbent", it.incumbent && [joined(it.incumbent.split(", ").map(named), ", "), images(it.incumbentImages)]],
    ["Ships again", it.bundleOf && named(it.bundleOf)],
    ["Joins", some(it.clusterChange?.join, (all) => firstOf(all, 10))],
    ["Leaves", some(it.clusterChange?.leave, (all) => firstOf(all, 10))],
    ["Chart", it.chart?.version],
    ["Strategy", it.strategy],
    ["Mode", it.incremental != null && (it.incremental ? "Incremental" : "Full")],
  ].filter(([, value]) => value);
  return facts.length > 0 && card("About", el("dl", facts.map(([label, value]) => el("", { key: label }, el("dt", label), el("dd", value)))));
}

const neighbours = (it, releases) => card(`Releases of ${it.application}`,
  el("ul.releases", releases.slice(0, MOST_RELEASES).map((other) => el("li", { key: other.name },
    other.name === it.name ? el("strong", other.name) : releaseLink(it.namespace, other.name), phasePill(other)))),
  el("a", { href: to.application(it.namespace, it.application) }, "All Releases, and the whole history"));

export function draw(data) {
  const { release: it, releases, application } = data;
  return [
    top(data),
    application?.release === it.name && hasOwnNews(application, it) && applicationStatus(it.application, application),
    verdict(it, releases),
    el(".columns", el("", rollout(it)),
      el("", about(it, releases), neighbours(it, releases), it.history.length > 0 && card("Timeline", timeline(it.history)))),
  ];
}
