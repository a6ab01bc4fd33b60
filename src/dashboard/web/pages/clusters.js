// The member clusters, those in trouble first.

import { replace, route, to } from "../address.js";
import { get } from "../api.js";
import { command } from "../commands.js";
import { el } from "../dom.js";
import { card, field, heading, joined, pill, section, table } from "../parts.js";

const TONES = { Reachable: "good", Unreachable: "held", Duplicate: "held", Unknown: "past" };
const MOST_NAMED = 5;

export const title = () => "Clusters";
export const load = () => get(route(["clusters"]));
export const refused = () => el("p.quiet", "Clusters are in no namespace. Reading them takes a ClusterRoleBinding to baton-viewer.");

const labelsOf = (it) => [...Object.entries(it.labels).map(([key, value]) => `${key}=${value}`), ...it.capabilities];

function rowOf(it) {
  const named = it.applicationNames.slice(0, MOST_NAMED).map((name) => el("a", { href: to.application(...name.split("/", 2)) }, name));
  const notes = [[it.reason, !it.reachable && it.message], ["Draining", it.draining], ["Skipped", it.skipped], ["Suspended", it.suspended]];
  return [
    [el("strong", it.name), el("small", it.version)],
    [joined(it.status.map((word) => pill(TONES[word] ?? "waiting", word)), " "),
      notes.filter(([, why]) => why).map(([what, why]) => el("small", `${what}: ${why}`))],
    it.region ?? "–",
    el("small", labelsOf(it).map((label) => el("span.image", label))),
    [it.applications, el("small", joined([...named, it.applications > named.length && `and ${it.applications - named.length} more`], ", "))],
  ];
}

export function draw({ items }, { query }) {
  const words = (query.q ?? "").toLowerCase().split(/\s+/);
  const textOf = (it) => [it.name, it.region, ...it.status, ...labelsOf(it)].join(" ").toLowerCase();
  const found = items.filter((it) => words.every((word) => textOf(it).includes(word)))
    .toSorted((a, b) => a.reachable - b.reachable || b.status.length - a.status.length);
  const oninput = ({ target }) => replace(to.clusters({ q: target.value }));
  return [
    heading([], "Clusters", el("span.quiet", `${items.filter((it) => it.reachable).length} of ${items.length} reachable`)),
    el(".filters", { role: "search" },
      field("Search", el("input", { id: "search", type: "search", value: query.q, oninput, placeholder: "Name, region, label or status" }))),
    items.length === 0 ? card("There are no Clusters", command({ purpose: "To add one", command: "baton cluster join --context MEMBER" }))
      : found.length === 0 ? card("No Cluster matches")
      : section("card", "list", table(["Cluster", "Status", "Region", "Labels and capabilities", "Applications"], found.map(rowOf), found.map((it) => it.name))),
  ];
}
