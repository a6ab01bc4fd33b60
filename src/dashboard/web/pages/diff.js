// What a Release changes, as `baton diff` has it.

import { here, replace, route, to } from "../address.js";
import { remembering } from "../api.js";
import { el } from "../dom.js";
import { card, field, firstOf, section, sentence, ways } from "../parts.js";
import * as release from "./release.js";

const LINES = { "+": "ins", "-": "del", "@": "span.hunk" };
const getDiff = remembering();

export const title = (place) => `Diff of ${release.title(place)}`;
export const { refused } = release;

export async function load(place) {
  const { namespace, name, query: { against, cluster } } = place;
  const data = await release.load(place);
  const url = route(["namespaces", namespace, "releases", name, "diff"], { against, cluster });
  const diff = await getDiff(url, `${data.release.created} ${data.release.phase} ${data.release.incumbent}`).catch((error) => {
    if ([403, 422].includes(error.status)) return { error: error.message };
    throw error;
  });
  return { ...data, diff };
}

function choice(label, parameter, fallback, names, { namespace, name, query }) {
  const onchange = ({ target }) => replace(to.release(namespace, name, { ...here().query, [parameter]: target.value }));
  const chosen = query[parameter] ?? "";
  const option = (value) => el("option", { key: value, value, selected: value === chosen && "" }, value || fallback);
  return field(label, el("select", { id: parameter, onchange }, [...new Set(["", ...names, chosen])].map(option)));
}

const part = (it, index) => section("card", index, el("h2", it.object),
  el("small", `against ${it.against}`, it.clusters.length > 0 && `, in ${firstOf(it.clusters, 6)}`),
  el("pre.diff", it.hunks.trimEnd().split("\n").map((line) => el(LINES[line[0]] ?? "span", `${line}\n`))));

function changes(name, { error, against, parts, leaves, ways: groups }) {
  if (error) return card("There is no diff", el("p.message", sentence(error)));
  return [
    ways(groups),
    parts.map(part),
    parts.length === 0 && against && card("No difference", el("p", `${name} installs the same as ${against}.`)),
    leaves.length > 0 && card("Clusters that it leaves", el("p", firstOf(leaves, 20))),
  ];
}

export function draw(data, place) {
  const others = data.releases.filter((it) => it.name !== place.name && !it.follow && it.phase !== "Invalid");
  return [
    release.top(data, "diff"),
    el(".filters",
      choice("Compare with", "against", "Its incumbent", others.map((it) => it.name), place),
      choice("Cluster", "cluster", "All", data.release.clusters.map((it) => it.name), place)),
    changes(place.name, data.diff),
  ];
}
